#include "net/wire/frame.h"

#include <fmt/format.h>

#include "net/wire/batch_codec.h"
#include "net/wire/profile_codec.h"

namespace headrace::net {
namespace {

using Texts = std::vector<std::string>;

void write_texts(const Texts& texts, capnp::List<capnp::Data>::Builder out) {
  for (unsigned index = 0; index < texts.size(); ++index) out.set(index, as_data(texts[index]));
}

Texts read_texts(capnp::List<capnp::Data>::Reader in) {
  Texts texts;
  for (const auto text : in) texts.push_back(to_string(text));
  return texts;
}

struct BodyWriter {
  void operator()(Ping /*body*/) { out.setPing(); }
  void operator()(Done /*body*/) { out.setDone(); }
  void operator()(const Started& body) { out.setStarted(as_data(body.sample_name)); }
  void operator()(Draining /*body*/) { out.setDraining(); }
  void operator()(AskStatus /*body*/) { out.setAskStatus(); }
  void operator()(const Release& body) { out.setRelease(body.handle); }
  void operator()(const Submitted& body) { out.setSubmitted(as_data(body.job_id)); }
  void operator()(const CancelJob& body) { out.setCancelJob(as_data(body.job_id)); }

  void operator()(const Hello& body) {
    auto to = out.initHello();
    to.setInstance(body.instance);
    to.setThreads(body.threads);
    to.setGpus(body.gpus);
    write_texts(body.labels, to.initLabels(body.labels.size()));
    to.setRelease(as_data(body.release));
    write_texts(body.libraries, to.initLibraries(body.libraries.size()));
    to.setCLibrary(as_data(body.c_library));
  }

  void operator()(const Crashing& body) {
    auto to = out.initCrashing();
    to.setSignal(as_data(body.signal));
    to.setIsAnothers(body.is_anothers);
  }

  void operator()(const Refusal& body) {
    auto to = out.initRefusal();
    to.setCause(static_cast<std::uint8_t>(body.cause));
    to.setText(as_data(body.text));
  }

  void operator()(const RegisterGraph& body) {
    auto to = out.initRegisterGraph();
    to.setGraph(as_data(body.graph));
    to.setOptimize(body.optimize);
    to.setTraces(body.traces);
    to.setAuditShare(body.audit_share);
    to.setRank(body.share.rank);
    to.setWorld(body.share.world);
    write_texts(body.peers, to.initPeers(body.peers.size()));
  }

  void operator()(const Registered& body) {
    auto to = out.initRegistered();
    to.setHandle(body.handle);
    to.setCreditBytes(body.credit_bytes);
    write_texts(body.plugins, to.initPlugins(body.plugins.size()));
    if (!body.dataset) return;
    auto dataset = to.initDataset();
    dataset.setSize(body.dataset->size.value());
    dataset.setShuffle(body.dataset->order.shuffle);
    dataset.setSeed(body.dataset->order.seed);
    write_texts(body.dataset->fingerprints,
                dataset.initFingerprints(body.dataset->fingerprints.size()));
    write_texts(body.dataset->class_names,
                dataset.initClassNames(body.dataset->class_names.size()));
    dataset.setIgnoredEntries(body.dataset->ignored_entries);
    dataset.setOrderKind(static_cast<std::uint8_t>(body.dataset->order.kind));
    dataset.setRecordCount(body.dataset->order.record_count);
    dataset.setOrderLayout(body.dataset->order.layout);
    dataset.setContentProof(as_data(body.dataset->content_proof));
  }

  void operator()(const Run& body) {
    auto to = out.initRun();
    to.setHandle(body.handle);
    to.setStepId(body.step_id);
    to.setEpoch(body.epoch);
    to.setIsExcerpt(body.is_excerpt);
    to.setSampleIds(kj::arrayPtr(body.sample_ids.data(), body.sample_ids.size()));
    payload_bytes = write_batches(body.feeds, to.initFeeds(body.feeds.size()), payload);
    write_texts(body.fetches, to.initFetches(body.fetches.size()));
  }

  void operator()(const Result& body) {
    auto to = out.initResult();
    to.setStepId(body.step_id);
    payload_bytes = write_batches(body.fetches, to.initFetches(body.fetches.size()), payload);
    to.setStepBytes(body.step_bytes);
    to.setNestedSteps(body.nested_steps);
    to.setCreditBytes(body.credit_bytes);
    if (body.profile) write_profile(*body.profile, to.initProfile());
    write_spans(body.spans, body.sent, to.initSpans(body.spans.size()));
    to.setSent(std::chrono::nanoseconds(body.sent.time_since_epoch()).count());
  }

  void operator()(const Status& body) {
    auto to = out.initStatus();
    to.setGraphs(body.graphs);
    to.setStepsRunning(body.steps_running);
    to.setSamplesTotal(body.samples_total);
    to.setSamplesPerSecond(body.samples_per_second);
    to.setBytesInUse(body.bytes_in_use);
    to.setRefusedConnections(body.refused_connections);
    to.setIsDraining(body.is_draining);
    to.setBusySeconds(body.busy_seconds);
    auto job = body.jobs.begin();
    for (auto entry : to.initJobs(body.jobs.size())) {
      entry.setId(as_data(job->id));
      entry.setName(as_data(job->name));
      entry.setState(as_data(job->state));
      entry.setSamples(job->samples);
      entry.setSkipped(job->skipped);
      entry.setProgress(job->progress);
      entry.setSamplesPerSecond(job->samples_per_second);
      entry.setVerdict(as_data(job->verdict));
      entry.setError(as_data(job++->error));
    }
  }

  void operator()(const Submit& body) {
    auto to = out.initSubmit();
    to.setName(as_data(body.name));
    to.setGraph(as_data(body.graph));
    to.setOptimize(body.optimize);
    write_texts(body.peers, to.initPeers(body.peers.size()));
    to.setEpochs(body.epochs);
    to.setOnError(body.on_error);
    to.setMaxErrors(body.max_errors.value_or(-1));
    to.setAuditShare(body.audit_share);
  }

  wire::Message::Builder out;
  Frame payload{};
  std::int64_t payload_bytes = 0;
};

Registered read(wire::Message::Registered::Reader in) {
  Registered body{.handle = in.getHandle(),
                  .credit_bytes = in.getCreditBytes(),
                  .plugins = read_texts(in.getPlugins())};
  if (!in.hasDataset()) return body;
  const auto dataset = in.getDataset();
  if (dataset.getSize() < 1 || dataset.getSize() > limits::kSamples)
    throw Error("a dataset's size is out of range");
  const auto kind = static_cast<EpochOrder::Kind>(dataset.getOrderKind());
  if (kind > EpochOrder::Kind::buckets) throw Error("a dataset's order is unknown");
  body.dataset = {dataset.getSize(),
                  {kind, dataset.getShuffle(), dataset.getSeed(), dataset.getRecordCount(),
                   dataset.getOrderLayout()},
                  read_texts(dataset.getFingerprints()),
                  read_texts(dataset.getClassNames()),
                  dataset.getIgnoredEntries()};
  body.dataset->content_proof = to_string(dataset.getContentProof());
  return body;
}

Run read(wire::Message::Run::Reader in, const Tensor& payload) {
  Run body{in.getHandle(),
           in.getStepId(),
           in.getEpoch(),
           {},
           read_batches(in.getFeeds(), payload),
           read_texts(in.getFetches()),
           in.getIsExcerpt()};
  for (const std::int64_t id : in.getSampleIds()) body.sample_ids.push_back(id);
  return body;
}

Result read(wire::Message::Result::Reader in, const Tensor& payload) {
  Result body{in.getStepId(), read_batches(in.getFetches(), payload), in.getStepBytes(),
              in.getCreditBytes(), in.getNestedSteps()};
  if (in.hasProfile()) body.profile = read_profile(in.getProfile());
  body.sent += read_duration(in.getSent());
  body.spans = read_spans(in.getSpans(), body.sent);
  return body;
}

Status read(wire::Message::Status::Reader in) {
  Status body{in.getGraphs(),           in.getStepsRunning(), in.getSamplesTotal(),
              in.getSamplesPerSecond(), in.getBytesInUse(),   in.getRefusedConnections(),
              in.getIsDraining()};
  for (const auto job : in.getJobs()) {
    body.jobs.push_back({to_string(job.getId()), to_string(job.getName()),
                         to_string(job.getState()), job.getSamples(), job.getSkipped(),
                         job.getProgress(), job.getSamplesPerSecond(), to_string(job.getError()),
                         to_string(job.getVerdict())});
  }
  body.busy_seconds = in.getBusySeconds();
  return body;
}

Submit read(wire::Message::Submit::Reader in) {
  return {to_string(in.getName()),
          to_string(in.getGraph()),
          in.getOptimize(),
          read_texts(in.getPeers()),
          in.getEpochs(),
          in.getOnError(),
          in.getMaxErrors() < 0 ? std::nullopt : std::optional(in.getMaxErrors()),
          in.getAuditShare()};
}

Body read_body(wire::Message::Reader in, const Tensor& payload) {
  switch (in.which()) {
    case wire::Message::PING:
      return Ping{};
    case wire::Message::DONE:
      return Done{};
    case wire::Message::STARTED:
      return Started{to_string(in.getStarted())};
    case wire::Message::DRAINING:
      return Draining{};
    case wire::Message::CRASHING:
      return Crashing{to_string(in.getCrashing().getSignal()), in.getCrashing().getIsAnothers()};
    case wire::Message::ASK_STATUS:
      return AskStatus{};
    case wire::Message::RELEASE:
      return Release{in.getRelease()};
    case wire::Message::SUBMITTED:
      return Submitted{to_string(in.getSubmitted())};
    case wire::Message::CANCEL_JOB:
      return CancelJob{to_string(in.getCancelJob())};
    case wire::Message::REGISTERED:
      return read(in.getRegistered());
    case wire::Message::RUN:
      return read(in.getRun(), payload);
    case wire::Message::STATUS:
      return read(in.getStatus());
    case wire::Message::SUBMIT:
      return read(in.getSubmit());
    case wire::Message::REFUSAL:
      return Refusal{static_cast<Refusal::Cause>(in.getRefusal().getCause()),
                     to_string(in.getRefusal().getText())};
    case wire::Message::HELLO: {
      const auto hello = in.getHello();
      return Hello{hello.getInstance(),
                   hello.getThreads(),
                   hello.getGpus(),
                   read_texts(hello.getLabels()),
                   to_string(hello.getRelease()),
                   read_texts(hello.getLibraries()),
                   to_string(hello.getCLibrary())};
    }
    case wire::Message::REGISTER_GRAPH: {
      const auto request = in.getRegisterGraph();
      return RegisterGraph{to_string(request.getGraph()),  request.getOptimize(),
                           read_texts(request.getPeers()), request.getTraces(),
                           request.getAuditShare(),        {request.getRank(), request.getWorld()}};
    }
    case wire::Message::RESULT:
      return read(in.getResult(), payload);
  }
  throw Error("a message is of an unknown kind");
}

}  // namespace

void FrameHeader::check() const {
  if (magic != kMagic) throw Error("the peer does not speak Headrace's protocol");
  if (version != kVersion)
    throw Error(fmt::format("the peer speaks protocol version {}, and this release version {}",
                            version, kVersion));
  if (message_bytes == 0 || message_bytes % sizeof(capnp::word) != 0)
    throw Error("a frame is malformed");
  if (message_bytes > limits::kMessageBytes || payload_bytes > limits::kFramePayloadBytes) {
    throw Error(
        fmt::format("a frame is over the limit of {} MiB of description and {} GiB of tensors; "
                    "lower the batch size",
                    limits::kMessageBytes >> 20, limits::kFramePayloadBytes >> 30));
  }
}

Frame encode(const Message& message) {
  capnp::MallocMessageBuilder builder;
  BodyWriter writer{builder.initRoot<wire::Message>()};
  writer.out.setRequest(message.request);
  std::visit(writer, message.body);
  const kj::Array<capnp::word> words = capnp::messageToFlatArray(builder);
  const std::size_t size = words.asBytes().size();
  const FrameHeader header{
      .message_bytes = static_cast<std::uint32_t>(std::min<std::size_t>(size, 1U << 31)),
      .payload_bytes = static_cast<std::uint64_t>(writer.payload_bytes)};
  header.check();
  Tensor head = Tensor::zeros(DType::uint8, {static_cast<std::int64_t>(sizeof(header) + size)});
  std::memcpy(head.buffer().get(), &header, sizeof(header));
  std::memcpy(head.buffer().get() + sizeof(header), words.begin(), size);
  writer.payload.insert(writer.payload.begin(), std::move(head));
  return std::move(writer.payload);
}

Message decode(std::span<const std::byte> message, const Tensor& payload) {
  const auto words = kj::arrayPtr(reinterpret_cast<const capnp::word*>(message.data()),
                                  message.size() / sizeof(capnp::word));
  return read_words<wire::Message>(words, [&](wire::Message::Reader in) {
    return Message{in.getRequest(), read_body(in, payload)};
  });
}

}  // namespace headrace::net
