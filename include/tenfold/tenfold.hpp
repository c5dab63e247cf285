// tenfold: any reduction of any strided tensor, on CUDA GPUs and CPUs.
#pragma once

#include "tenfold/accumulator.hpp"
#include "tenfold/expr.hpp"
#include "tenfold/fused.hpp"
#include "tenfold/groups.hpp"
#include "tenfold/order.hpp"
#include "tenfold/plan.hpp"
#include "tenfold/problem.hpp"
#include "tenfold/reduce.hpp"
#include "tenfold/types.hpp"
