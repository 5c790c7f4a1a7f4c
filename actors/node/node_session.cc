#include "actors/node/node_session.h"

#include <fmt/format.h>

#include "graph/passes/partition.h"
#include "graph/serialize.h"
#include "operators/provenance.h"

namespace headrace {
namespace {

using Cause = net::Refusal::Cause;

constexpr std::chrono::milliseconds kProfileInterval(50);

Graph read_graph(const std::string& bytes) {
  if (std::ssize(bytes) > limits::kPipelineFileBytes)
    throw GraphError(fmt::format("the graph is larger than the limit of {} MiB",
                                 limits::kPipelineFileBytes >> 20));
  return deserialize(bytes);
}

// `request` is a RegisterGraph or a Submit.
RunOptions options_for(const NodeServices& node, const auto& request) {
  if (node.is_draining) throw net::RefusalError(Cause::draining, "it is shutting down");
  RunOptions options = node.job_options;
  options.optimize = request.optimize;
  options.cluster.nodes = request.peers;
  options.cluster.audit_share = request.audit_share;
  return options;
}

}  // namespace

template <typename... Arguments, typename Action>
std::function<void(Arguments...)> NodeSession::later(Handle handle, const Action& action) {
  return
      [loop = &node_.loop, weak = weak_from_this(), handle, action](const Arguments&... arguments) {
        loop->post([=] {
          const auto self = weak.lock();
          if (self && (handle == 0 || self->parts_.contains(handle))) action(arguments...);
        });
      };
}

NodeSession::~NodeSession() {
  channel_->close({net::Closure::Kind::left, "the session ended"});
  while (!parts_.empty()) drop(parts_.begin()->first, {});
}

void NodeSession::receive(net::Message message) {
  try {
    std::visit([&](auto& body) { handle(message.request, body); }, message.body);
  } catch (const net::RefusalError& error) {
    channel_->send({message.request, net::Refusal{error.cause(), error.what()}});
  } catch (const GraphError& error) {
    channel_->send({message.request, net::Refusal{Cause::bad_graph, error.what()}});
  } catch (const std::exception& error) {
    if (owner_of(error) != FaultOwner::machine) throw;
    channel_->send({message.request, net::Refusal{Cause::machine_fault, error.what()}});
  }
}

bool NodeSession::holds(const Step* step) const {
  for (const auto& [handle, part] : parts_) {
    for (const auto& [request, open] : part.unanswered) {
      if (open->step.get() == step) return true;
    }
  }
  return false;
}

void NodeSession::handle(RequestId request, net::RegisterGraph& body) {
  if (node_.graphs >= limits::kGraphsPerNode)
    throw net::RefusalError(
        Cause::over_limit,
        fmt::format("it already holds the limit of {} graphs", limits::kGraphsPerNode));
  RunOptions options = options_for(node_, body);
  options.resources.proves_contents = true;
  // The client chooses the samples, so this job's own sampler is unused. The rank is only passed on
  // to any nodes that this one sends work to. `pad` is chosen because it accepts a dataset of any
  // size for any number of ranks.
  options.shard = body.share;
  options.last_batch = LastBatch::pad;
  if (body.traces) options.trace = std::make_shared<Trace>();
  Graph graph = read_graph(body.graph);
  move_outputs_to_cpu(graph, node_.registry.schemas());
  const Handle handle = ++node_.last_handle;
  const auto opened = [this, handle, request,
                       plugins = plugins_of(graph, node_.registry.schemas())](
                          const std::shared_ptr<const Job>& job) {
    parts_.at(handle).job = job;
    try {
      channel_->send({request, net::Registered{handle, job->dataset(), credit_bytes(), plugins}});
    } catch (const Error& error) {
      parts_.at(handle).job = nullptr;
      drop(handle, {Cause::bad_graph, error.what()});
    }
  };
  const auto failed = [this, handle](const std::string& reason, bool is_machine_fault) {
    const Cause unopened = is_machine_fault ? Cause::machine_fault : Cause::bad_graph;
    drop(handle, {parts_.at(handle).job ? Cause::operator_failed : unopened, reason});
  };
  auto loan = std::make_unique<NodeListings::Loan>(node_.listings, body.share);
  parts_[handle] = {
      std::make_shared<ServedGraph>(
          *node_.runtime, std::move(graph), loan->lend_to(node_.registry), std::move(options),
          ServedGraph::Handlers{later<std::shared_ptr<const Job>>(handle, opened),
                                later<const std::string&, bool>(handle, failed)}),
      std::move(loan), request};
  ++node_.graphs;
}

NodeSession::Part& NodeSession::part_at(Handle handle) {
  const auto found = parts_.find(handle);
  if (found == parts_.end() || !found->second.job) {
    throw net::RefusalError(
        Cause::stale_handle,
        fmt::format(
            "handle {} is stale: its graph was released, or registered on another connection",
            handle));
  }
  return found->second;
}

void NodeSession::handle(RequestId request, net::Release& body) {
  part_at(body.handle);
  drop(body.handle, {Cause::stale_handle, "the graph was released"});
  channel_->send({request, net::Done{}});
}

void NodeSession::drop(Handle handle, const net::Refusal& refusal) {
  Part part = std::move(parts_.extract(handle).mapped());
  if (!part.job) channel_->send({part.registration, refusal});
  for (const auto& [request, step] : part.unanswered) channel_->send({request, refusal});
  node_.steps_held -= part.admitted + std::ssize(part.queued);
  --node_.graphs;
  // End the loan first. That cancels a listing which the graph's destructor would wait for.
  part.loan.reset();
  node_.reaper.submit(
      {.run = [graph = std::move(part.graph)](std::size_t) mutable { graph.reset(); },
       .done = [] {}});
}

void NodeSession::handle(RequestId request, net::Run& body) {
  const Handle handle = body.handle;
  Part& part = part_at(handle);
  if (node_.is_draining) throw net::RefusalError(Cause::draining, "it is shutting down");
  auto step = std::make_shared<const StepRequest>(*part.job, std::move(body));
  std::int64_t queued_bytes = 0;
  for (const RequestId waiting : part.queued)
    queued_bytes += part.unanswered.at(waiting)->feed_bytes;
  // Allow twice the client's limit. The client may get a result, and send its next step, before
  // this node has noted that result as sent.
  if (part.admitted + std::ssize(part.queued) >= 2 * limits::kStepsPerGraph ||
      queued_bytes > node_.budget_bytes) {
    throw net::RefusalError(
        Cause::machine_fault,
        fmt::format("the graph has more steps waiting than its credit, or than the limit of {}",
                    limits::kStepsPerGraph));
  }
  if (!part.unanswered.emplace(request, step).second)
    throw Error("a request's number was used twice");
  step->is_excerpt ? part.queued.push_front(request) : part.queued.push_back(request);
  ++node_.steps_held;
  admit(handle);
}

void NodeSession::admit(Handle handle) {
  Part& part = parts_.at(handle);
  const auto has_room = [&] {
    return part.admitted == 0 ||
           (part.step_bytes > 0 && (part.admitted + 1) * part.step_bytes <= credit_bytes());
  };
  for (; !part.queued.empty() && has_room(); part.queued.pop_front()) {
    const RequestId request = part.queued.front();
    const std::shared_ptr<const StepRequest> step = part.unanswered.at(request);
    ++part.admitted;
    const std::vector<std::int64_t>& ids = step->step->sample_ids;
    // Start computing only once Started has been sent. If the step then crashes this node, the
    // client knows that it was running.
    channel_->send({request, net::Started{ids.size() == 1 ? part.job->sample_name(ids[0]) : ""}},
                   later<>(handle, [=, this] {
                     const auto done = [=, this](const std::vector<SharedBatch>& results) {
                       finish(handle, request, results);
                     };
                     parts_.at(handle).graph->run(step->step, step->feeds,
                                                  later<std::vector<SharedBatch>>(handle, done));
                   }));
  }
}

void NodeSession::finish(Handle handle, RequestId request,
                         const std::vector<SharedBatch>& results) {
  Part& part = parts_.at(handle);
  const std::shared_ptr<const StepRequest> step = part.unanswered.extract(request).mapped();
  net::Result result = step->answer(*part.job, results);
  if (!step->is_excerpt) part.step_bytes = result.step_bytes;
  result.credit_bytes = credit_bytes();
  result.sent = Trace::Clock::now();
  if (const auto& trace = part.job->options().trace) result.spans = trace->take();
  if (result.sent >= part.next_profile) {
    // Profiles are sent more often at first, so that the last one of a short job covers most of it.
    part.next_profile = result.sent + std::min<Trace::Clock::duration>(
                                          kProfileInterval, (result.sent - part.opened) / 16);
    result.profile = part.job->profile();
  }
  node_.samples_total += std::ssize(step->step->sample_ids);
  const std::function<void()> sent = later<>(handle, [this, handle] {
    --parts_.at(handle).admitted;
    --node_.steps_held;
    admit(handle);
  });
  try {
    channel_->send({request, std::move(result)}, sent);
  } catch (const Error& error) {
    channel_->send({request, net::Refusal{Cause::over_limit, error.what()}}, sent);
  }
  admit(handle);
}

void NodeSession::handle(RequestId request, net::AskStatus& /*body*/) {
  channel_->send({request, node_.status()});
}

void NodeSession::handle(RequestId request, net::Submit& body) {
  if (body.on_error > static_cast<std::uint8_t>(OnError::replace))
    throw net::RefusalError(Cause::bad_request, "unknown error policy");
  RunOptions options = options_for(node_, body);
  options.epochs = body.epochs;
  options.on_error = static_cast<OnError>(body.on_error);
  options.max_errors = body.max_errors;
  node_.jobs.start(body.name, read_graph(body.graph), node_.registry, std::move(options),
                   *node_.runtime, later<net::Body>(0, [this, request](const net::Body& answer) {
                     channel_->send({request, answer});
                   }));
}

void NodeSession::handle(RequestId request, net::CancelJob& body) {
  node_.jobs.cancel(body.job_id);
  channel_->send({request, net::Done{}});
}

}  // namespace headrace
