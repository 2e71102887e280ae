// Options that several commands have.
#pragma once

#include "flotilla/deploy/launcher/launcher.h"
#include "flotilla/deploy/option_parser.h"
#include "flotilla/trainer/data/data_schema.h"

namespace flotilla {

void add_log_level(OptionParser& parser);
void add_recovery_options(OptionParser& parser, RecoveryOptions& options);
void add_paths(OptionParser& parser, const OptionSpec& spec, std::vector<std::string>& target);
void add_reading_options(OptionParser& parser, std::string& pipe_command, int64_t& max_bad_rows,
                         FileLayout& layout);

template <typename Count>
void add_cluster_size(OptionParser& parser, Count& servers, Count& workers) {
  constexpr int kMostOfEachRole = 256;
  parser.one({"--server-num", "S", "Server processes to start on this machine"},
             set_number(servers, 1, kMostOfEachRole));
  parser.one({"--worker-num,--trainer-num", "N", "Trainer processes to start on this machine"},
             set_number(workers, 1, kMostOfEachRole));
}

}  // namespace flotilla
