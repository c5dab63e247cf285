//! Reduces a tensor, and then proves a sumcheck of sum(f * g) over KoalaBear4. Each round is one
//! pass, which folds the tables, stores them, and sums the round's polynomial. Pass `cuda` for a GPU.

use std::os::raw::{c_char, c_void};
use std::{array, mem, ptr};
use tenfold::{DeviceSlice, Expr, KoalaBear4, Memory, Op, Options, Result, View, ViewMut};

const VARIABLES: usize = 14;

// The verifier's own arithmetic, on words in Montgomery form.
const PRIME: u64 = 0x7f00_0001;
const INVERSE_OF_2_TO_32: u64 = 1_057_030_144;

fn add(a: KoalaBear4, b: KoalaBear4) -> KoalaBear4 {
    KoalaBear4(array::from_fn(|i| (a.0[i] + b.0[i]) % PRIME as u32))
}

fn sub(a: KoalaBear4, b: KoalaBear4) -> KoalaBear4 {
    add(a, KoalaBear4(b.0.map(|word| PRIME as u32 - word)))
}

fn mul(a: KoalaBear4, b: KoalaBear4) -> KoalaBear4 {
    let term = |k: usize, i: usize| {
        u64::from(a.0[i]) * u64::from(b.0[(k + 4 - i) % 4]) % PRIME * if i > k { 3 } else { 1 }
    };
    let sum = |k| (0..4).map(|i| term(k, i)).sum::<u64>() % PRIME;
    KoalaBear4(array::from_fn(|k| (sum(k) * INVERSE_OF_2_TO_32 % PRIME) as u32))
}

fn draw(seed: &mut u64) -> KoalaBear4 {
    KoalaBear4(array::from_fn(|_| {
        *seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((*seed >> 32) % PRIME) as u32
    }))
}

/// Where the prover keeps its tables.
trait Table: Memory<KoalaBear4> {
    fn holding(values: &[KoalaBear4]) -> Self;
    fn first(&self) -> KoalaBear4;
}

impl Table for Vec<KoalaBear4> {
    fn holding(values: &[KoalaBear4]) -> Self {
        values.to_vec()
    }
    fn first(&self) -> KoalaBear4 {
        self[0]
    }
}

extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// Calls the CUDA driver. A real program would use a crate for that.
unsafe fn driver(name: &str, [a, b, c, d]: [usize; 4]) {
    let library = dlopen("libcuda.so.1\0".as_ptr().cast(), 2);
    assert!(!library.is_null(), "there is no CUDA driver");
    let symbol = dlsym(library, format!("{name}\0").as_ptr().cast());
    let function: extern "C" fn(usize, usize, usize, usize) -> i32 = mem::transmute(symbol);
    assert_eq!(function(a, b, c, d), 0, "{name} failed");
}

impl Table for DeviceSlice<KoalaBear4> {
    fn holding(values: &[KoalaBear4]) -> Self {
        let (mut context, mut data, bytes) = (0_usize, 0_usize, mem::size_of_val(values));
        // SAFETY: the memory is never freed, and only the default stream uses it.
        unsafe {
            driver("cuInit", [0; 4]);
            driver("cuDevicePrimaryCtxRetain", [ptr::addr_of_mut!(context) as usize, 0, 0, 0]);
            driver("cuCtxSetCurrent", [context, 0, 0, 0]);
            driver("cuMemAlloc_v2", [ptr::addr_of_mut!(data) as usize, bytes, 0, 0]);
            driver("cuMemcpyAsync", [data, values.as_ptr() as usize, bytes, 0]);
            driver("cuStreamSynchronize", [0; 4]);
            DeviceSlice::from_raw(data as *mut _, values.len(), 0, ptr::null_mut())
        }
    }
    fn first(&self) -> KoalaBear4 {
        let mut value = KoalaBear4::default();
        // SAFETY: no table is empty.
        unsafe {
            let to = ptr::addr_of_mut!(value) as usize;
            driver("cuMemcpyAsync", [to, self.as_ptr() as usize, mem::size_of_val(&value), 0]);
            driver("cuStreamSynchronize", [0; 4]);
        }
        value
    }
}

/// The round's polynomial at 0 and at 1, and its leading coefficient.
fn message([f0, f1, g0, g1]: &[Expr; 4]) -> [Expr; 3] {
    [f0 * g0, f1 * g1, (f1 - f0) * (g1 - g0)].map(|term| term.reduced(Op::Sum))
}

fn prove_and_verify<T: Table>() -> Result<bool> {
    let (mut seed, mut half) = (1, 1 << (VARIABLES - 1));
    let zeros = |count| T::holding(&vec![KoalaBear4::default(); count]);
    // The verifier folds its own copies, to find f and g at the final point.
    let mut oracle: [Vec<_>; 2] =
        array::from_fn(|_| (0..2 * half).map(|_| draw(&mut seed)).collect());
    let mut sums: [T; 3] = array::from_fn(|_| zeros(1));

    // The claim is a dot product.
    let [f, g] = [&oracle[0], &oracle[1]].map(|values| T::holding(values));
    let both = [View::new(&f, &[2, half])?, View::new(&g, &[2, half])?];
    tenfold::map_reduce(Op::Vecdot, &[], both, &[0, 1], [ViewMut::new(&mut sums[0], &[])?])
        .run()?;
    let mut claim = sums[0].first();

    // Each table is kept as its two halves.
    let mut halves: [T; 4] = array::from_fn(|i| T::holding(&oracle[i / 2][i % 2 * half..][..half]));
    let mut spare: [T; 4] = array::from_fn(|_| zeros(half));
    let mut r = KoalaBear4::default();
    for round in 0..VARIABLES {
        let outputs =
            sums.iter_mut().map(|sum| ViewMut::new(sum, &[])).collect::<Result<Vec<_>>>()?;
        if round == 0 {
            let inputs =
                halves.iter().map(|x| View::new(x, &[half])).collect::<Result<Vec<_>>>()?;
            tenfold::fuse(&message(&[0, 1, 2, 3].map(Expr::input)), inputs, &[0], outputs).run()?;
        } else {
            half /= 2;
            let quarter = |i: usize| View::strided(&halves[i / 2], i % 2 * half, &[half], &[1]);
            let inputs = (0..8).map(quarter).collect::<Result<Vec<_>>>()?;
            let folded = [0, 1, 4, 5].map(|i| {
                Expr::input(i) + Expr::parameter(0) * (Expr::input(i + 2) - Expr::input(i))
            });
            let stored =
                spare.iter_mut().map(|x| ViewMut::new(x, &[half])).collect::<Result<Vec<_>>>()?;
            let map = [&message(&folded)[..], &folded].concat();
            tenfold::fuse(&map, inputs, &[0], outputs.into_iter().chain(stored))
                .with(Options { parameters: &[r.into()], ..Options::default() })
                .run()?;
            mem::swap(&mut halves, &mut spare);
        }

        let [at_0, at_1, leading] = [0, 1, 2].map(|i| sums[i].first());
        if add(at_0, at_1) != claim {
            return Ok(false);
        }
        r = draw(&mut seed);
        claim = add(at_0, mul(r, add(sub(sub(at_1, at_0), leading), mul(r, leading))));
        for table in &mut oracle {
            *table =
                (0..half).map(|i| add(table[i], mul(r, sub(table[half + i], table[i])))).collect();
        }
    }
    Ok(claim == mul(oracle[0][0], oracle[1][0]))
}

fn main() -> Result<()> {
    let accepted = match std::env::args().nth(1).as_deref() {
        Some("cuda") => prove_and_verify::<DeviceSlice<KoalaBear4>>()?,
        _ => prove_and_verify::<Vec<KoalaBear4>>()?,
    };
    assert!(accepted, "the verifier rejects");
    println!("the verifier accepts");
    Ok(())
}
