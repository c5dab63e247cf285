// An apply phase. It has nothing to merge, so its code runs from the operands to the outputs.
#include "base/error.hpp"
#include "cpu/pass.hpp"
#include "cpu/tasks.hpp"

namespace tenfold::cpu {
namespace {

/// Elements in a tile, whose values stay in the L1 cache.
constexpr i64 kTile = 2048;

/// The map, then the finish, in which each result is its channel's value. `stored` is set to the
/// value of each target.
Instructions joined_code(const Phase& phase, std::vector<int>& stored) {
  Instructions code = phase.map;
  std::vector<int> ids;
  for (Instruction step : phase.finish) {
    const bool passes = step.kind == Instruction::Kind::result;
    ids.push_back(passes ? phase.channels[step.a].value : static_cast<int>(code.size()));
    if (passes) continue;
    step.a = ids[step.a];
    code.push_back(step);
  }
  for (const Target& target : phase.targets) {
    const int id = ids[target.value];
    stored.push_back(target.role == Target::Role::total ? id : add_canonical(code, id));
  }
  return code;
}

/// A tile is a piece of a row, or several whole rows that are one stride apart.
struct Tiling {
  const Phase& phase;
  std::span<const Axis> outer;
  Axis rows;
  Axis row;
  i64 piece;
  i64 rows_per_tile;
  i64 pieces;
  i64 tiles_per_sheet;
  std::vector<int> stored{};
  Script script;
  ElementLoop add = nullptr;  ///< For the terms of totals.

  Tiling(const Phase& phase, const Layout& layout)
      : phase(phase),
        outer(layout.kept_axes),
        rows(axis_from_end(layout, 2)),
        row(axis_from_end(layout, 1)),
        piece(std::min(row.extent, kTile)),
        rows_per_tile(std::min(rows.extent, kTile / piece)),
        pieces(ceil_div(row.extent, piece)),
        tiles_per_sheet(pieces * ceil_div(rows.extent, rows_per_tile)),
        script([&] {
          const Instructions code = joined_code(phase, stored);
          return Script(code, stored, piece * rows_per_tile);
        }()) {
    outer = outer.first(std::max<std::size_t>(outer.size(), 2) - 2);
    if (const int total = phase.find(Target::Role::total); total >= 0) {
      const int term = stored[total];
      add = element_loop(script.code, {Instruction::Kind::apply, script.code[term].dtype, term,
                                       term, -1, Fn::add});
    }
  }

  static Axis axis_from_end(const Layout& layout, std::size_t place) {
    const Axes& axes = layout.kept_axes;
    const std::size_t columns = layout.operand_offsets.size() + layout.target_offsets.size();
    return axes.size() >= place ? axes[axes.size() - place] : Axis{1, std::vector<i64>(columns)};
  }
};

class Applier {
 public:
  Applier(const Tiling& tiling, const Frame& frame, Carver& carver)
      : t_(tiling), frame_(frame), code_(tiling.script, frame.run, carver) {}

  void apply(i64 tile) {
    locate(tile);
    const std::size_t operands = t_.phase.operands.size();
    for (std::size_t i = 0; i < t_.stored.size(); ++i) {
      const Target& target = t_.phase.targets[i];
      if (target.role == Target::Role::total) continue;
      const bool direct =
          is_dense(operands + i, info(target.dtype).size) && info(target.dtype).degree == 1;
      code_.redirect(t_.stored[i], direct ? frame_.targets[i] + offsets_[operands + i] : nullptr);
    }
    code_.run(height_, width_,
              [&](const Instruction& step, char* room) { return load(step.a, room); });
    for (std::size_t i = 0; i < t_.stored.size(); ++i) store(i, operands + i);
  }

 private:
  void locate(i64 tile) {
    const i64 position = tile % t_.pieces * t_.piece;
    const i64 row = tile % t_.tiles_per_sheet / t_.pieces * t_.rows_per_tile;
    width_ = std::min(t_.piece, t_.row.extent - position);
    height_ = std::min(t_.rows_per_tile, t_.rows.extent - row);
    const std::size_t columns = t_.row.strides.size();
    for (std::size_t i = 0; i < columns; ++i)
      offsets_[i] = position * t_.row.strides[i] + row * t_.rows.strides[i];
    i64 rest = tile / t_.tiles_per_sheet;
    for (auto axis = t_.outer.rbegin(); axis != t_.outer.rend(); rest /= axis++->extent) {
      for (std::size_t i = 0; i < columns; ++i)
        offsets_[i] += rest % axis->extent * axis->strides[i];
    }
  }

  [[nodiscard]] Strided in_tile(const char* view, std::size_t column) const {
    return {view + offsets_[column], t_.rows.strides[column], t_.row.strides[column]};
  }
  [[nodiscard]] bool is_dense(std::size_t column, i64 size) const {
    return t_.row.strides[column] == size &&
           (height_ == 1 || t_.rows.strides[column] == width_ * size);
  }

  Strided load(int operand, char* room) const {
    const Strided elements = in_tile(frame_.operands[operand], operand);
    if (!t_.phase.operands[operand].is_index()) return elements;
    for (i64 i = 0; i < height_; ++i) {
      t_.script.count(reinterpret_cast<i64*>(room) + i * width_,
                      reinterpret_cast<i64>(elements.first) + i * elements.down, elements.along,
                      width_);
    }
    return {room, width_ * i64{sizeof(i64)}, sizeof(i64)};
  }

  void store(std::size_t target, std::size_t column) {
    const DTypeInfo& type = info(t_.phase.targets[target].dtype);
    Strided to = in_tile(frame_.targets[target], column);
    Strided from = code_.dense(t_.stored[target], code_.value(t_.stored[target]));
    if (t_.phase.targets[target].role == Target::Role::total) {
      for (i64 i = 0; i < height_; ++i, to.first += to.down, from.first += from.down)
        t_.add(const_cast<char*>(to.first), to.first, from.first, nullptr, width_);
      return;
    }
    if (from.first == to.first && is_dense(column, type.size)) return;
    for (int word = 0; word < type.degree; ++word) {
      code_.copy(to, from, type.unit());
      to.first += t_.phase.targets[target].word_stride;
      from.first += type.unit();
    }
  }

  const Tiling& t_;
  const Frame& frame_;
  Interpreter code_;
  std::array<i64, kMaxOperands + kMaxTargets>
      offsets_;  ///< Of the tile, in each operand and target.
  i64 height_ = 0;
  i64 width_ = 0;
};

class ApplyPass final : public Pass {
 public:
  ApplyPass(const Phase& phase, const Layout& layout)
      : tiling_(phase, layout), bytes_(static_cast<double>(layout.outputs) * layout.element_size) {}

  void run(const Frame& frame, Turn& turn) const override {
    for_each_task<Applier>(tiling_, frame, turn.alone ? 1 : threads_for(bytes_), tiles(),
                           [](Applier& applier, i64 tile) { applier.apply(tile); });
  }
  [[nodiscard]] Family family() const override { return Family::columns; }
  [[nodiscard]] std::string describe() const override {
    return join(instruction_sets()[0], ", ", tiles(), " tiles of ", tiling_.rows_per_tile,
                " lines x ", tiling_.piece, " positions");
  }

 private:
  [[nodiscard]] i64 tiles() const { return volume(tiling_.outer) * tiling_.tiles_per_sheet; }

  Tiling tiling_;
  double bytes_;
};

}  // namespace

std::unique_ptr<const Pass> make_apply_pass(const Phase& phase, const Layout& layout) {
  return std::make_unique<ApplyPass>(phase, layout);
}

}  // namespace tenfold::cpu
