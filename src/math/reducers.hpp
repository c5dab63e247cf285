// Every reducer.
#pragma once

#include "math/certified_moments.hpp"
#include "math/certified_sum.hpp"
#include "math/coarse.hpp"
#include "math/exact_moments.hpp"
#include "math/extremes.hpp"
#include "math/logsumexp.hpp"
#include "math/mean.hpp"
#include "math/moments.hpp"
#include "math/norms.hpp"
#include "math/only.hpp"
#include "math/product.hpp"
#include "math/sum.hpp"
#include "math/weighted.hpp"
