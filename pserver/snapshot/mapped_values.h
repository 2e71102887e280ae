#pragma once

#include <map>

#include "flotilla/pserver/snapshot/chain.h"
#include "flotilla/pserver/snapshot/mapped_table.h"

namespace flotilla {

// The values of a model, for scoring. The dense ones are loaded, and the tables stay in their
// files. Every byte is verified first. It never changes, so any number of threads may use it.
class MappedValues {
 public:
  using Residence = MappedFile::Residence;

  // Takes the values of a model's file, whose manifest `reader` has just given.
  MappedValues(const Placement& placement, RecordReader& reader, Residence residence);

  // Takes those of the published version in the folder `version`. If the chain extends that of
  // `earlier`, only the new links are read.
  MappedValues(const Placement& placement, const std::filesystem::path& version, Chain chain,
               Residence residence, const MappedValues* earlier);

  // Its tables can only be read.
  const Scope& scope() const { return scope_; }

  // These return false if a mapped file has been written to. The first looks only at the files of
  // the first link, which is quick enough to do for each request.
  bool is_base_intact() const;
  bool is_intact() const;

 private:
  using Files = std::vector<std::shared_ptr<const MappedFile>>;

  bool is_extended_by(const Chain& chain) const;
  void add_link(std::span<RecordReader> readers, const Placement& placement, Residence residence);
  void bind_tables(const Placement& placement);

  Chain chain_;
  std::vector<Files> files_;  // For each link.
  std::map<std::string, MappedTable, std::less<>> tables_;
  Scope scope_;
};

}  // namespace flotilla
