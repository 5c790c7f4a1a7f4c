#pragma once

#include <nanobind/nanobind.h>

#include <string>

// In place of nanobind's, which refuses all but UTF-8. Texts here hold file names, so they pass as
// they do through `os`.
// NOLINTBEGIN: nanobind fixes these names.
template <>
struct nanobind::detail::type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    if (!PyUnicode_Check(source.ptr())) return false;
    const object encoded = steal(PyUnicode_EncodeFSDefault(source.ptr()));
    if (!encoded.is_valid()) {
      PyErr_Clear();
      return false;
    }
    value.assign(PyBytes_AsString(encoded.ptr()), PyBytes_Size(encoded.ptr()));
    return true;
  }

  static handle from_cpp(const std::string& text, rv_policy, cleanup_list*) noexcept {
    return PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text));
  }
};
// NOLINTEND
