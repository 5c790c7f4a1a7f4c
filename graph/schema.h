#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"
#include "graph/argument.h"

namespace headrace {

struct BoundNode;
struct Vertex;

// Where an operator can run when a job has a cluster.
enum class Reach : std::uint8_t {
  embedder,  // In the program that registered it, since nodes never take code from a client.
  nodes,     // Anywhere: every node has it too.
  consumer,  // Built in, but bound to the process that consumes the stream.
};

// What kind of operator this is, for the planner and the engine. They go by the role, and never by
// an operator's name.
enum class Role : std::uint8_t {
  ordinary,
  reader,           // Reads a dataset. Profiles put its time down to storage.
  decoder,          // Turns the bytes of a file into values.
  external_source,  // Takes its samples from a function of the embedding program.
  callback,         // Passes its samples through a function of the embedding program.
  remote_part,      // Has nodes run the graph in its argument `graph`.
  feed,             // An input of such a graph.
  split,            // Sends each sample into one branch of a conditional.
  merge,            // Joins the branches again.
  transfer,         // Moves its input between the CPU and the GPU.
  formula,          // Evaluates its argument `formula` on every element.
  cast,             // Converts its input to another type, as a formula could.
};

// An operator's part in a chain of image operators that can run as one kernel.
enum class FusionRole : std::uint8_t { none, decode, crop, resample, flip, normalize, touch_up };

// What an operator does to the values of its data. It decides which meanings reach its outputs.
// Output n is taken to come from input n, or else from the first.
enum class Treatment : std::uint8_t {
  changes,  // Anything. Data with a row per object stays so, and every other meaning ends here.
  maps,     // Replaces each value by a function of it, so masks and labels stay what they are.
  moves,    // Selects or rearranges values.
  keeps,    // Gives its first input as it is.
  states,   // `infer` gives the meanings, as it does for every operator without inputs.
};

// One of the operators that a composition stands for.
struct OperatorPart {
  std::string op{};
  // The composition's arguments that go to it, each with the name that it has there.
  std::map<std::string, std::string> arguments{};
  std::map<std::string, Value> defaults{};  // Where the composition's differ from its own.
};

// All that is known about an operator without running it. One schema drives validation, planning,
// `headrace ops` and the operator reference.
struct Schema {
  std::string name{};
  std::string doc{};
  std::string tolerance{};  // The peer that tests compare it with, and how closely it agrees.
  int min_inputs = 0;
  int max_inputs = 0;
  std::vector<std::string> outputs{"output"};
  std::string outputs_argument{};  // If set, that argument names or counts the outputs instead.
  // If set, this names them instead, and `outputs` only shows which there can be. The vertex's
  // arguments have not been checked, so read them by `value_in`.
  std::function<std::vector<std::string>(const Schema&, const Vertex&)> name_outputs{};
  std::vector<ArgumentSpec> arguments{};
  std::map<std::string, std::string> renamed_arguments{};  // Old name to new name.
  std::map<std::string, std::string> removed_arguments{};  // Name to advice.
  std::string deprecation{};                               // Advice, if deprecated.

  Role role = Role::ordinary;
  bool supports_gpu = false;
  std::vector<int> cpu_inputs{};  // Inputs that stay on the CPU when the operator is on a GPU.
  bool downloads_inputs = false;  // Takes inputs from a GPU without being asked to by `.cpu()`.
  Reach reach = Reach::embedder;
  std::string plugin_digest{};  // The hash of the plugin file that added it, if one did.

  bool random = false;         // Draws random numbers, and so takes `seed`.
  bool no_prune = false;       // Has effects, so it runs even if no output needs it.
  bool writes_shards = false;  // Its operator is a Sink.
  // It must see every sample of a step, as readers and writers do, so it cannot be in a branch.
  bool needs_whole_steps = false;
  // Two vertices with the same inputs and arguments may give different data.
  bool no_merge = false;
  bool light = false;               // Never waits, and costs about as much as copying its data.
  bool may_draw_per_batch = false;  // It takes `per_batch`.
  // In a relation group, the first instance takes a decision and the others follow it.
  bool shares_decision = false;
  bool mixes_batch = false;  // A sample's result depends on the others of its batch.
  FusionRole fusion = FusionRole::none;
  // If set, a vertex has the role in `fusion` only if this returns true for it.
  std::function<bool(const BoundNode&)> fuses{};

  // For a decoder, the operator that makes a cutout of a file: just the part that a random crop
  // will need, so that less travels from a node. See graph/passes/cutouts.h.
  std::string cutout_op{};
  // For such a cutout operator, the random crop whose draws it repeats.
  std::string repeats_draws_of{};

  // For an operator that gives frames, the decoder that can take them while they are still packed.
  // See graph/passes/packed_clips.h.
  std::string unpacked_by{};

  Treatment treatment = Treatment::changes;
  // True if it must know which axes of its first input are height, width and channels. An input
  // without a layout then gets the only one that fits, or is refused.
  std::function<bool(const BoundNode&)> takes_image{};
  // Given a clip, it runs once for each frame. That goes without saying if it `takes_image`.
  bool takes_frames = false;
  // For a decoder, returns whether that vertex turns images upright.
  std::function<bool(const BoundNode&)> turns_upright{};
  bool annotates = false;       // Its outputs may describe a photo. See graph/passes/line_up.h.
  bool hands_on_input = false;  // Its outputs lie in the memory of its first input.

  // If set, this is only a name for these operators in a row, which the builder adds in its place.
  // Each takes the first output of the one before, and the last also the further inputs.
  std::vector<OperatorPart> parts{};

  // Fills in arguments that only the data can tell, such as the types of columns. The builder calls
  // it, so a graph that has been built can be planned anywhere, without its data.
  std::function<void(BoundNode&)> look_at_data{};
  // Returns the spec of each output. Throws GraphError for inputs or arguments that cannot work.
  // The planner adds the vertex's name and source line to the message, and fills in the device.
  std::function<std::vector<TensorSpec>(const BoundNode&)> infer{};

  std::vector<std::string> outputs_of(const Vertex& vertex) const;
  // The vertex's value of an argument, else its default, else null.
  Value value_in(const Vertex& vertex, const std::string& argument) const;
  const ArgumentSpec* find_argument(std::string_view argument) const;
  bool pins_to_cpu(int input) const;
  // True if the vertex mixes the batch by its schema, or draws once for all of it.
  bool mixes(const Vertex& vertex) const;
};

class SchemaSet {
 public:
  // Throws GraphError if the name is taken or the schema contradicts itself.
  void add(Schema schema);

  // Throws GraphError, with a suggestion, if there is none.
  const std::shared_ptr<const Schema>& at(const std::string& name) const;

  // Role::ordinary for an unknown operator, which is left for validation to report.
  Role role_of(const Vertex& vertex) const;

  std::vector<std::string> names() const;

 private:
  std::map<std::string, std::shared_ptr<const Schema>> schemas_;
};

}  // namespace headrace
