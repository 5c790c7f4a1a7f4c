#include "core/version.h"
#include "python/bindings.h"
#include "storage/remote/credentials.h"

namespace headrace::python {
namespace {

// The last is current. Earlier ones stay, since builders and running pipelines refer to them.
std::vector<std::unique_ptr<const Registry>>& registries() {
  static auto all = [] {
    std::vector<std::unique_ptr<const Registry>> first;
    first.push_back(std::make_unique<const Registry>(Registry::builtin()));
    return first;
  }();
  return all;
}

void bind_schemas(nb::module_& module) {
  nb::class_<ArgumentSpec>(module, "Argument")
      .def_ro("name", &ArgumentSpec::name)
      .def_ro("doc", &ArgumentSpec::doc)
      .def_ro("per_sample", &ArgumentSpec::per_sample)
      .def_prop_ro("is_list", &ArgumentSpec::is_list)
      .def_prop_ro("element",
                   [](const ArgumentSpec& spec) {
                     if (spec.is_text()) return "str";
                     if (spec.type == ArgumentType::flag) return "bool";
                     return spec.type == ArgumentType::integer ||
                                    spec.type == ArgumentType::integers
                                ? "int"
                                : "float";
                   })
      .def_prop_ro("summary", [](const ArgumentSpec& spec) {
        std::string text = spec.describe_type();
        if (spec.required) text += ", required";
        if (spec.per_sample) text += ", may be per sample";
        if (!spec.fallback.is_null()) text.append(", by default ").append(to_string(spec.fallback));
        return text;
      });
  nb::class_<Schema>(module, "Schema")
      .def_ro("name", &Schema::name)
      .def_ro("min_inputs", &Schema::min_inputs)
      .def_ro("max_inputs", &Schema::max_inputs)
      .def_ro("outputs", &Schema::outputs)
      .def_ro("supports_gpu", &Schema::supports_gpu)
      .def_prop_ro("has_fixed_outputs",
                   [](const Schema& schema) {
                     return schema.outputs_argument.empty() && !schema.name_outputs;
                   })
      .def_prop_ro("arguments", [](const Schema& schema) { return schema.arguments; })
      .def_prop_ro("doc", [](const Schema& schema) {
        std::string text = schema.doc + "\n";
        for (const ArgumentSpec& spec : schema.arguments) {
          const auto summary = nb::cast<std::string>(nb::cast(spec).attr("summary"));
          text.append("\n").append(spec.name).append(" (").append(summary).append("): ").append(
              spec.doc);
        }
        return text;
      });
  module.def("load_plugin", [](const std::string& path) {
    Registry extended = registry();
    extended.load_plugin(path);
    registries().push_back(std::make_unique<const Registry>(std::move(extended)));
  });
  module.def("schemas", [] {
    std::vector<Schema> schemas;
    for (const std::string& name : registry().schemas().names())
      schemas.push_back(*registry().schemas().at(name));
    return schemas;
  });
}

template <typename Failure>
nb::handle bind_error(nb::module_& module, const char* name, nb::handle base) {
  const nb::exception<Failure> type(module, name, base);
  // Later translators come first.
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Failure& error) {
          PyErr_SetObject(static_cast<PyObject*>(python_type),
                          nb::cast(std::string(error.what())).ptr());
        }
      },
      type.ptr());
  return type.ptr();  // The module keeps it.
}

}  // namespace

const Registry& registry() { return *registries().back(); }

}  // namespace headrace::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_core, module) {
  using namespace headrace;
  using namespace headrace::python;
  // Users may keep batches in threads and globals until the very end.
  nb::set_leak_warnings(false);
  module.attr("version") = kVersion;
  const nb::handle error = bind_error<Error>(module, "Error", PyExc_RuntimeError);
  bind_error<GraphError>(module, "GraphError", error);
  bind_error<SampleError>(module, "SampleError", error);
  bind_error<MachineError>(module, "MachineError", error);
  bind_error<CheckpointError>(module, "CheckpointError", error);
  // The program's own environment is the likeliest to have botocore.
  const nb::object executable = nb::module_::import_("sys").attr("executable");
  if (nb::bool_(executable)) {
    const auto path = nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(executable));
    set_credentials_python(path.c_str());
  }
  bind_schemas(module);
  bind_batches(module);
  bind_graphs(module);
  bind_callbacks(module);
  bind_workers(module);
  bind_runs(module);
  bind_fed_runs(module);
  bind_exit(module);
}
