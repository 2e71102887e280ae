#pragma once

#include "flotilla/deploy/serving/request.h"
#include "flotilla/runtime/base/mutex.h"
#include "flotilla/trainer/saving/model_file.h"

namespace flotilla::serving {

// One version of a model, as the protocol shows it. It never changes, and any number of threads may
// use it at once.
class ServedModel {
 public:
  virtual ~ServedModel() = default;

  const std::vector<TensorSpec>& inputs() const { return inputs_; }
  const std::vector<TensorSpec>& outputs() const { return outputs_; }

  // Returns all the outputs, for a request of this many rows.
  virtual std::vector<OutputTensor> infer(const Request& request, int64_t rows) const = 0;

 protected:
  std::vector<TensorSpec> inputs_;
  std::vector<TensorSpec> outputs_;
};

// A model that has a schema takes the raw columns by their names, and gives `predict`'s scores.
std::unique_ptr<ServedModel> serve_by_columns(const MappedModel& model);

// Any other takes its feeds, and gives its targets.
std::unique_ptr<ServedModel> serve_by_feeds(const MappedModel& model);

// Keeps objects that take long to make, and that only one thread may use at a time.
template <typename T>
class Pool {
 public:
  // Calls `use` with an idle object, or with one that `make` returns. If it throws, the object is
  // dropped.
  template <typename Make, typename Use>
  auto with_one(Make make, Use use) {
    std::unique_ptr<T> object = take_idle();
    if (!object) object = make();
    auto result = use(*object);
    const MutexLock lock(mutex_);
    idle_.push_back(std::move(object));
    return result;
  }

 private:
  std::unique_ptr<T> take_idle() {
    const MutexLock lock(mutex_);
    if (idle_.empty()) return nullptr;
    std::unique_ptr<T> object = std::move(idle_.back());
    idle_.pop_back();
    return object;
  }

  Mutex mutex_;
  std::vector<std::unique_ptr<T>> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flotilla::serving
