headrace_schema(format_sources formats.capnp)

headrace_library(graph
  SOURCES argument.cc bound_node.cc branches.cc builder.cc cache_formats.cc checkpoint.cc
          conditional.cc constant.cc
          definitions.cc edge.cc envelope.cc expression.cc expression_fusion.cc formula.cc fusion.cc
          graph.cc partition.cc passes.cc pipeline_file.cc placement.cc plan.cc sampler.cc schema.cc
          serialize.cc sites.cc subgraph.cc validate.cc value.cc window_cut.cc yaml_source.cc ${format_sources}
  PUBLIC headrace::core
  PRIVATE CapnProto::capnp yaml-cpp)
target_include_directories(headrace_graph SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
