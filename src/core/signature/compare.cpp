#include "core/signature/compare.hpp"

namespace gyre {

Json shared_form(const Signature& signature) {
  const auto erase_fit = [](Json& list) {
    for (Json& item : list.items()) {
      for (const char* key : {"offset", "scale", "mean"}) item.erase(key);
    }
  };
  Json form = signature.to_json();
  erase_fit(form["inputs"]);
  erase_fit(form["targets"]);
  Json& details = form["details"];
  if (details.is_null()) details = Json::object();
  if (!details.is_object()) return form;
  for (const char* key :
       {"means", "calendars", "split_checksums", "class_decisions", "class_counts", "longest_target", "control_ranges"})
    details.erase(key);
  if (const Json* table = details.find("table"); table != nullptr && table->find("columns") != nullptr) {
    erase_fit(details["table"]["columns"]);
    details["table"].erase("habits");
  }
  return form;
}

}  // namespace gyre
