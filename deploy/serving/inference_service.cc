#include "flotilla/deploy/serving/inference_service.h"

#include <absl/strings/match.h>
#include <openssl/crypto.h>

#include <algorithm>

#include "flotilla/runtime/base/text.h"
#include "flotilla/runtime/base/thread_team.h"

namespace flotilla::serving {
namespace {

std::vector<OutputTensor> wanted_outputs(std::vector<OutputTensor> all, const Request& request) {
  if (request.outputs.empty()) return all;
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const OutputTensor& output : all) names.push_back(quote(output.name));
  std::vector<OutputTensor> wanted;
  for (const std::string& name : request.outputs) {
    const auto found = std::ranges::find(all, name, &OutputTensor::name);
    if (found == all.end()) {
      refuse(Status::kBadRequest,
             "the output {} is unknown, or is asked for twice; the model has {}", quote(name),
             join(names));
    }
    wanted.push_back(std::move(*found));
    all.erase(found);
  }
  return wanted;
}

}  // namespace

InferenceService::InferenceService(const ServeOptions& options, const ModelWatcher& watcher,
                                   std::string token)
    : options_(options),
      watcher_(watcher),
      limits_{options.max_rows, options.max_bytes},
      token_(std::move(token)),
      queue_(options.threads.value_or(available_cores()), options.max_waiting) {}

void InferenceService::authorize(std::string_view authorization) const {
  if (token_.empty()) return;
  constexpr std::string_view kScheme = "Bearer ";
  if (absl::StartsWithIgnoreCase(std::string(authorization), std::string(kScheme))) {
    const std::string_view given = trim(authorization.substr(kScheme.size()));
    // The time that this takes says nothing of the token's bytes.
    if (given.size() == token_.size() &&
        CRYPTO_memcmp(given.data(), token_.data(), given.size()) == 0)
      return;
  }
  refuse(Status::kUnauthenticated, "give the server's token, as 'Authorization: Bearer TOKEN'");
}

std::shared_ptr<const Version> InferenceService::find(std::string_view model,
                                                      std::string_view version) const {
  if (model != options_.name) {
    refuse(Status::kNotFound, "there is no model {}; this server has {}", quote(model),
           quote(options_.name));
  }
  std::shared_ptr<const Version> current = watcher_.current();
  if (!current) refuse(Status::kUnavailable, "the model {} has no version yet", quote(model));
  if (!version.empty() && version != current->name) {
    refuse(Status::kNotFound, "the model {} is at version {}, and not {}", quote(model),
           current->name, quote(version));
  }
  return current;
}

Reply InferenceService::infer(std::string_view model, std::string_view version,
                              const std::function<const Request&()>& parse) {
  const RequestQueue::Turn turn(queue_);
  const std::shared_ptr<const Version> served = find(model, version);
  const Request& request = parse();
  const int64_t rows = rows_in(request, limits_);
  std::vector<OutputTensor> outputs = served->model->infer(request, rows);
  if (!served->is_intact())
    refuse(Status::kUnavailable, "the files of version {} have been written over", served->name);
  Reply reply{served->name, wanted_outputs(std::move(outputs), request)};
  metrics_.note_rows(rows);
  return reply;
}

std::string InferenceService::metrics_page() const {
  return metrics_.page(options_.name, watcher_, queue_.waiting());
}

}  // namespace flotilla::serving
