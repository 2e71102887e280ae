#pragma once

#include <vector>

#include "flotilla/runtime/random.h"
#include "flotilla/trainer/data/input_files.h"
#include "flotilla/trainer/data/line_source.h"

namespace flotilla {

// The `index`th of `count` equal runs of the files' bytes.
struct Share {
  int index = 0;
  int count = 1;
};

// The lines that start in one trainer's share of some files. The shares hold each line once.
//
// To shuffle in bounded memory, the share is cut into pieces, which are read in a random order, and
// the lines of each window of pieces are mixed.
class SharedLines : public LineSource {
 public:
  static constexpr uint64_t kPieceBytes = 256 << 10;
  static constexpr size_t kWindowPieces = 128;

  SharedLines(std::vector<InputFile> files, Share share, std::optional<Random> shuffle,
              uint64_t piece_bytes = kPieceBytes);

  std::optional<std::string_view> next() override;
  std::string where() const override;

 private:
  struct Piece {
    size_t file;
    uint64_t begin;
    uint64_t end;
  };
  struct Line {
    uint32_t piece;  // In the window.
    uint32_t start;  // In that piece's text.
    uint32_t length;
  };

  void load_window();
  void load_piece(uint32_t slot);

  std::vector<InputFile> files_;
  std::optional<Random> shuffle_;
  std::vector<Piece> pieces_;
  size_t window_start_ = 0;         // The window's first piece.
  std::vector<std::string> texts_;  // Each starts one byte before its piece.
  std::vector<Line> lines_;
  size_t next_line_ = 0;
};

}  // namespace flotilla
