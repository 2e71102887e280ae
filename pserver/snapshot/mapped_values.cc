#include "flotilla/pserver/snapshot/mapped_values.h"

#include <algorithm>

#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/program/value.h"

namespace flotilla {
namespace {

// A smaller model is copied, so that it goes on working if somebody writes over its file.
constexpr uint64_t kSmallestMappedModel = 32 << 20;

bool is_same_link(const proto::ChainLink& one, const proto::ChainLink& other) {
  return std::ranges::equal(one.parts(), other.parts(), {}, &proto::CheckpointPart::checksum,
                            &proto::CheckpointPart::checksum);
}

}  // namespace

MappedValues::MappedValues(const Placement& placement, RecordReader& reader, Residence residence) {
  add_link({&reader, 1}, placement,
           reader.file().size() < kSmallestMappedModel ? Residence::kCopied : residence);
  bind_tables(placement);
}

MappedValues::MappedValues(const Placement& placement, const std::filesystem::path& version,
                           Chain chain, Residence residence, const MappedValues* earlier)
    : chain_(std::move(chain)) {
  if (earlier != nullptr && earlier->is_extended_by(chain_) && earlier->is_intact()) {
    files_ = earlier->files_;
    tables_ = earlier->tables_;
  }
  for (const proto::ChainLink& link : std::span(chain_).subspan(files_.size())) {
    const std::filesystem::path folder = version_link_path(version, link);
    std::vector<RecordReader> readers;
    readers.reserve(link.parts_size());
    for (int index = 0; index < link.parts_size(); ++index)
      readers.push_back(open_chain_file(part_path(folder, index)));
    add_link(readers, placement, residence);
    for (int index = 0; index < link.parts_size(); ++index)
      readers[index].expect_to_be(link.parts(index));
  }
  bind_tables(placement);
}

bool MappedValues::is_base_intact() const {
  return std::ranges::all_of(files_.front(), &MappedFile::is_intact);
}

bool MappedValues::is_intact() const {
  return std::ranges::all_of(
      files_, [](const Files& link) { return std::ranges::all_of(link, &MappedFile::is_intact); });
}

bool MappedValues::is_extended_by(const Chain& chain) const {
  return !chain_.empty() && chain_.size() < chain.size() &&
         std::ranges::equal(chain_, std::span(chain).first(chain_.size()), is_same_link);
}

void MappedValues::add_link(std::span<RecordReader> readers, const Placement& placement,
                            Residence residence) {
  Placement dense;
  for (const auto& [name, placed] : placement) {
    if (placed.var.kind != VarKind::kTable) {
      dense.emplace(name, placed);
      continue;
    }
    tables_.try_emplace(name, placed.var.dtype, placed.var.shape[1])
        .first->second.begin_link(/*is_delta=*/!files_.empty());
  }
  ValueLoader loader({std::move(dense), scope_});
  Files& files = files_.emplace_back();
  for (RecordReader& reader : readers) {
    const auto& file = files.emplace_back(std::make_shared<MappedFile>(reader.file(), residence));
    const auto expect_unchanged = [&] {
      if (file->stamp() != reader.stamp() || FileStamp::of(reader.file()) != reader.stamp())
        reader.fail_damaged("it changed while it was being read");
    };
    expect_unchanged();
    for (Record record = reader.next(); !record.head.has_end(); record = reader.next()) {
      expect_value_record(record, reader);
      const auto table = tables_.find(record.head.rows().name());
      if (record.head.has_rows() && table != tables_.end()) {
        table->second.add(record, file);
      } else {
        loader.load(record);
      }
    }
    expect_unchanged();
  }
  loader.expect_complete();
}

void MappedValues::bind_tables(const Placement& placement) {
  for (const auto& [name, placed] : placement) {
    if (placed.var.kind != VarKind::kTable) continue;
    auto table = std::make_shared<SparseTable>(placed.var.dtype, placed.var.shape[1]);
    table->read_from(std::make_shared<MappedTable>(tables_.at(name)));
    ScopeAccess::local(scope_, name)->table = std::move(table);
  }
}

}  // namespace flotilla
