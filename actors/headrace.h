#pragma once

// All that an embedding program needs.

#include "actors/cluster_node.h"
#include "actors/digest.h"
#include "actors/pipeline.h"
#include "graph/arithmetic.h"
#include "graph/builder.h"
#include "graph/pipeline_file.h"
#include "graph/serialize.h"
#include "net/node_client.h"
