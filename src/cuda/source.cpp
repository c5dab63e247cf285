#include "cuda/source.hpp"

#include "base/error.hpp"

namespace tenfold::cuda {
namespace {

using Step = Instruction::Kind;

std::string_view spelling(DType dtype) { return info(dtype).spelling; }

/// See `Instruction::relaxed`. It is empty where there is no cheaper way.
std::string relaxed(const Instructions& code, const Instruction& step) {
  if (step.fn == Fn::exp) return join("coarse_exponential(v", step.a, ')');
  if (step.fn == Fn::sqrt) return join("coarse_root(v", step.a, ')');
  if (step.fn == Fn::absolute) return join("fn::coarse_modulus(v", step.a, ')');
  if (step.fn == Fn::divide) return join("divide_by_count(v", step.a, ", v", step.b, ')');
  const auto is_product = [&](int id) {
    return code[id].kind == Step::apply && code[id].fn == Fn::multiply;
  };
  const char* const sign = step.fn == Fn::subtract ? "-" : "";
  const Instruction& left = code[step.a];
  const Instruction& right = code[step.b];
  if (is_product(step.b))
    return join("fused(", sign, 'v', right.a, ", v", right.b, ", v", step.a, ')');
  if (is_product(step.a))
    return join("fused(v", left.a, ", v", left.b, ", ", sign, 'v', step.b, ')');
  return "";
}

class Writer {
 public:
  Writer(const Part& part, const Functor* functor, std::ostream& out)
      : phase_(part.phase),
        layout_(part.layout),
        schedule_(part.schedule()),
        functor_(functor),
        words_(part.words()),
        slots_(words_.slots),
        out_(out) {}

  void write(std::string_view name) {
    out_ << "struct " << name << " {\n";
    write_constants();
    write_map("map", phase_, "Reducer::Value");
    schedule_.apply ? write_apply(*schedule_.apply) : write_store();
    out_ << "};\n\n";
  }

 private:
  template <class T>
  void constant(std::string_view name, const T& value) {
    out_ << "  static constexpr auto " << name << " = " << value << ";\n";
  }

  /// A functor takes its elements as they are.
  [[nodiscard]] bool comes_widened(DType operand) const {
    return operand == DType::float8_e4m3fn && functor_ == nullptr;
  }

  void write_constants() {
    constexpr std::array kAccess{"aligned", "shifted", "broadcast", "strided",  "index",   "bulk",
                                 "staged",  "padded",  "packed",    "gathered", "per_line"};
    constexpr std::array kCaching{"usual", "streamed", "streamed_wide"};
    out_ << "  using Call = kernels::Call<" << words_.count
         << ">;\n  using Reducer = " << schedule_.reducer->name
         << ";\n  using Index = " << (schedule_.wide_indices ? "u64" : "u32")
         << ";\n  using Operands = List<";
    for (std::size_t i = 0; i < phase_.operands.size(); ++i) {
      out_ << (i == 0 ? "" : ", ") << "Operand<" << i << ", " << spelling(phase_.operands[i].dtype)
           << ", Access::" << kAccess[static_cast<int>(schedule_.access[i])]
           << ", Caching::" << kCaching[static_cast<int>(schedule_.caching[i])] << '>';
    }
    out_ << ">;\n";
    constant("kSlots",
             join("Slots{", slots_.operands, ", ", slots_.fields, ", ", slots_.targets, ", ",
                  slots_.scalars, ", ", slots_.functor_words, ", ", slots_.windows, '}'));
    const auto [lines, steps, targets, inner_kept, inner_reduced] = words_.tables;
    std::string tables;
    for (const kernels::Table table : {lines, steps, targets, inner_kept, inner_reduced})
      tables += join(tables.empty() ? "{" : ", {", table.first, ", ", table.rank, '}');
    constant("kTables", join("Tables{", tables, '}'));
    constant("kWidth", phase_.width());
    constant("kElementSize", layout_.element_size);
    constant("kLeaf", schedule_.tree.leaf());
    constant("kVector", schedule_.vector);
    constant("kBatch", schedule_.batch);
    constant("kPartials", schedule_.partials);
    constant("kBare", schedule_.geometry.slab != 0 && schedule_.tree.line().empty());
    constant("kOneLeaf", schedule_.one_leaf);
    constant("kLoadsAhead", schedule_.loads_ahead);
    constant("kFinishesFirst", schedule_.finishes_first);
    constant("kSplits", schedule_.may_split);
    constant("kRuns", schedule_.has_runs);
    constant("kPieces", schedule_.has_pieces);
    constant("kSheets", schedule_.has_sheets);
    constant("kRegroups", schedule_.regroups);
    math::u64 repeating = 0;
    math::u64 cycling = 0;
    for (int i = 0; i < std::ssize(phase_.operands); ++i) {
      repeating |= math::u64{schedule_.tree.repeat(i) > 1} << i;
      cycling |= math::u64{schedule_.tree.cycle(i) != 0} << i;
    }
    constant("kRepeating", join(repeating, "UL"));
    constant("kCycling", join(cycling, "UL"));
    constant("kMasked", std::ranges::any_of(phase_.channels,
                                            [](const Channel& each) { return each.keep >= 0; }));
    constant("kGated", schedule_.gated);
    constant("kIgnoresZeros", schedule_.ignores_zeros);
    constant("kPrior", phase_.find(Target::Role::prior));
    constant("kStates", phase_.find(Target::Role::states));
    constant("kMerges", phase_.sink == Sink::merge);
    constant("kRepairs", phase_.repairs);
    constant("kRepairsOwn", schedule_.repairs_own);
    constant("kPure", functor_ == nullptr && !phase_.stores());
    constant("kFunctorShared", schedule_.functor_shared);
    write_windows();
    if (const auto& groups = schedule_.groups) {
      constant("kGathers", groups->gathers);
      constant("kHasTable", groups->has_table);
      constant("kCombines", groups->combines);
      constant("kReversed", groups->reversed);
      constant("kFolds", groups->folds);
      constant("kOneTree", groups->one_tree);
      constant("kUsualLeaf", groups->usual_leaf);
      out_ << "  using Offset = " << spelling(groups->offsets) << ";\n";
    }
    if (const auto& order = schedule_.order) {
      constant("kQuantiles", order->quantiles);
      constant("kLargest", order->largest);
      constant("kSorted", order->sorted);
      constant("kWhole", order->whole);
      constant("kAcross", order->across);
      constant("kCrew", order->crew);
      constant("kEach", order->each);
    }
    if (schedule_.groups || schedule_.order) constant("kStoresVectors", schedule_.stores_vectors);
  }

  void write_windows() {
    math::u64 held = 0;
    for (int i = 0; i < slots_.windows; ++i) held |= math::u64{schedule_.windows[i].mask != 0} << i;
    constant("kHeld", join(held, "UL"));
    constant("kFills", schedule_.fills);
    math::u64 read = 0;
    for (int i = 0; i < slots_.targets; ++i)
      read |= math::u64{phase_.targets[i].role == Target::Role::input} << i;
    if (schedule_.holds_rows) constant("kReadTargets", join(read, "UL"));
    math::u64 recorded = 0;
    std::string places;
    for (int i = 0; i < std::ssize(schedule_.places); ++i) {
      if (schedule_.places[i] < 0) continue;
      recorded |= math::u64{1} << i;
      places += join("which == ", i, " ? ", schedule_.places[i], " : ");
    }
    constant("kRecorded", join(recorded, "UL"));
    if (recorded == 0) return;
    constant("kFirstRecorded", std::countr_zero(recorded));
    constant("kRecord", schedule_.record_bytes);
    out_ << "  TENFOLD_INLINE static u32 place_in_record(int which) { return " << places
         << "0; }\n";
  }

  /// The map of `phase`, as a function of this phase's operands, which include its own.
  void write_map(std::string_view name, const Phase& phase, std::string_view value) {
    out_ << "\n  TENFOLD_INLINE static auto " << name << "(const Call& call";
    for (std::size_t i = 0; i < phase_.operands.size(); ++i) {
      const DType dtype = phase_.operands[i].dtype;
      out_ << ", " << (comes_widened(dtype) ? "WidenedE4m3" : spelling(dtype)) << " x" << i;
    }
    out_ << ") {\n";
    if (functor_ != nullptr) {
      out_ << "    " << spelling(functor_->dtype)
           << " values[kWidth];\n    read_words<::Functor>(call, " << slots_.functor()
           << ")(x0, x1, values);\n";
    }
    Instructions code = phase.map;
    for (Instruction& step : code) {
      if (step.kind != Step::operand) continue;
      step.a = static_cast<int>(std::ranges::find(phase_.operands, phase.operands[step.a]) -
                                phase_.operands.begin());
    }
    write_code(code, false);
    std::string values;
    std::string keep;
    for (const Channel& channel : phase.channels) {
      values += join(values.empty() ? "" : ", ", "bit_cast<", value, ">(v", channel.value, ')');
      keep += join(keep.empty() ? "" : ", ",
                   channel.keep < 0 ? "true" : join("is_true(v", channel.keep, ')'));
    }
    out_ << "    return Mapped<" << value << ", " << phase.width() << ">{{" << values << "}, {"
         << keep << "}};\n  }\n";
  }

  /// For a kernel that stores vectors, it is `finish`, which gives the one target's value.
  void write_store() {
    const bool returns = schedule_.stores_vectors;
    out_ << "\n  TENFOLD_INLINE static " << (returns ? "auto finish" : "void store")
         << "(const Call& call, const auto& at, const auto& results, i64 count) {\n";
    write_code(phase_.finish, true);
    if (returns) out_ << "    return v" << phase_.targets[0].value << ";\n";
    for (std::size_t i = 0; !returns && i < phase_.targets.size(); ++i) {
      const Target& target = phase_.targets[i];
      if (target.value < 0) continue;
      out_ << "    "
           << (phase_.sink == Sink::add
                   ? join("add_atomically<", spelling(target.dtype), ">(global<char>(at[", i, "])")
                   : join("store_target(at[", i, ']'))
           << ", " << target.word_stride << ", v" << target.value << ");\n";
    }
    out_ << "  }\n";
  }

  /// An apply phase's `finish` is a cast for each target, which its kernel makes itself.
  void write_apply(const Schedule::Apply& apply) {
    out_ << "\n  using Outputs = List<";
    for (int i = 0; i < phase_.width(); ++i) {
      out_ << (i == 0 ? "" : ", ") << "Output<" << i << ", "
           << spelling(phase_.map[phase_.channels[i].value].dtype) << ", "
           << spelling(phase_.targets[i].dtype) << ", " << ((apply.vector_targets >> i & 1) != 0)
           << '>';
    }
    const Phase* const totals = apply.totals;
    out_ << ">;\n  using Term = "
         << (totals != nullptr ? spelling(totals->reducer->results[0]) : "f32") << ";\n";
    constant("kTerms", totals != nullptr ? totals->width() : 0);
    constant("kPeels", apply.peels);
    constant("kDownward", apply.downward);
    constant("kEdge", apply.edge);
    constant("kFixed", apply.fixed);
    constant("kWrapping", join(apply.wrapping, "UL"));
    if (totals != nullptr) write_map("terms", *totals, "Term");
  }

  void write_code(const Instructions& code, bool finishes) {
    for (std::size_t id = 0; id < code.size(); ++id) {
      out_ << "    const auto v" << id << " = " << expression(code, code[id], finishes) << ";\n";
    }
  }

  std::string expression(const Instructions& code, const Instruction& step, bool finishes) const {
    const auto type_of = [](const Instruction& value) {
      return value.copies == 1 ? join(spelling(value.dtype))
                               : join("Array<", spelling(value.dtype), ", ", value.copies, '>');
    };
    const std::string type = type_of(step);
    switch (step.kind) {
      case Step::operand:
        if (!finishes)
          return comes_widened(step.dtype) ? join("e4m3(x", step.a, ')') : join('x', step.a);
        return join("load_target<", type, ">(at[", step.a, ']',
                    step.b < 0 ? "" : join(" + v", step.b), ", ",
                    phase_.targets[step.a].word_stride, ')');
      case Step::scalar:
        return join("read_words<", type, ">(call, ", slots_.scalar(step.a), ')');
      case Step::result:
        if (step.a == Instruction::kGroupCount) return "count";
        if (schedule_.reducer->result_count == 1)
          return join("bit_cast<", type, ">(results[", step.a, "])");
        return join("results[", step.a / 2, step.a % 2 == 0 ? "].first" : "].second");
      case Step::functor:
        return join("values[", step.c, ']');
      case Step::store:
        return join("store_element(v", step.a, ", v", step.b, ')');
      case Step::convert:
        if (const Instruction& from = code[step.a];
            !finishes && from.kind == Step::operand && comes_widened(from.dtype))
          return join("convert<", type, ">(x", from.a, ".value)");
        return join("convert<", type, ">(v", step.a, ')');
      case Step::concat:
        return join("bit_cast<", type, ">(Pair<", type_of(code[step.a]), ", ",
                    type_of(code[step.b]), ">{v", step.a, ", v", step.b, "})");
      default:
        if (const auto cheaper = step.relaxed ? relaxed(code, step) : ""; !cheaper.empty())
          return cheaper;
        return join("fn::", info(step.fn).name, "(v", step.a, step.b < 0 ? "" : join(", v", step.b),
                    step.c < 0 ? "" : join(", v", step.c), ')');
    }
  }

  const Phase& phase_;
  const Layout& layout_;
  const Schedule& schedule_;
  const Functor* functor_;
  Words words_;
  kernels::Slots slots_;
  std::ostream& out_;
};

void write_lone_kernel(const Part& part, const Functor* functor, std::ostream& out) {
  Writer(part, functor, out).write("Program");
  out << "TENFOLD_KERNEL(" << part.schedule().blocks_per_sm
      << ") void tenfold_kernel(TENFOLD_PARAMETER(Program::Call) call) {\n";
  if (functor != nullptr) {
    out << "  await_turn();\n  set_up(read_words<::Functor>(call, " << part.words().slots.functor()
        << "));\n";
  }
  out << "  " << part.schedule().kernel.function << "<Program>(call);\n}\n";
}

void write_fused_kernel(std::span<const Part> parts, std::ostream& out) {
  for (std::size_t i = 0; i < parts.size(); ++i)
    Writer(parts[i], nullptr, out).write(join("Phase", i));
  out << "struct Calls {\n";
  for (std::size_t i = 0; i < parts.size(); ++i)
    out << "  Phase" << i << "::Call call" << i << ";\n";
  const Schedule& first = parts[0].schedule();
  out << "};\n\nTENFOLD_KERNEL(" << first.blocks_per_sm
      << ") void tenfold_kernel(TENFOLD_PARAMETER(Calls) calls) {\n";
  if (first.holds_rows) {
    std::string phases = join("Phase", parts.size() - 1);
    std::string calls = join("calls.call", parts.size() - 1);
    for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
      phases += join(", Phase", i);
      calls += join(", calls.call", i);
    }
    out << "  " << first.kernel.function << '<' << phases << ">(" << calls << ");\n";
  } else if (first.repairs_own) {
    out << "  clear_own_undecided();\n  " << first.kernel.function
        << "<Phase0>(calls.call0);\n  repair_own<Phase1>(calls.call1);\n";
  } else {
    out << "  " << first.kernel.function << "<Phase0>(calls.call0);\n  barrier();\n";
    for (std::size_t i = 1; i < parts.size(); ++i)
      out << "  apply_tile<Phase" << i << ">(calls.call" << i << ", block_index());\n";
  }
  out << "}\n";
}

}  // namespace

std::string generate_source(std::span<const Part> parts, const Functor* functor) {
  std::ostringstream out;
  out << std::boolalpha;
  for (const Part& part : parts)
    out << "#include \"cuda/kernels/" << part.schedule().kernel.header << ".hpp\"\n";
  out << "#include \"math/atomic.hpp\"\n#include \"math/reducers.hpp\"\n\n";
  if (functor != nullptr) {
    out << "using namespace tenfold::fields;\n#line 1 \"functor\"\n"
        << functor->cuda
        << "\n#line 1 \"kernel\"\nstatic_assert(__is_empty(Functor) || sizeof(Functor) == "
        << functor->arguments.size() << ", \"functor.arguments must hold one Functor\");\n\n";
  }
  out << "namespace tenfold::kernels {\n\n";
  parts.size() == 1 ? write_lone_kernel(parts[0], functor, out) : write_fused_kernel(parts, out);
  out << "\n}  // namespace tenfold::kernels\n";
  return out.str();
}

}  // namespace tenfold::cuda
