//! Each function, against plain arithmetic.

use tenfold::*;

const X: [f64; 6] = [1.0, 5.0, 3.0, 4.0, 0.0, 2.0];

fn matrix() -> View<'static> {
    View::new(&X, &[2, 3]).unwrap()
}

fn vector<T: Element>(values: &[T]) -> View<'_> {
    View::new(values, &[values.len()]).unwrap()
}

fn out<'a, T: Element>(values: &'a mut [T], shape: &[usize]) -> ViewMut<'a> {
    ViewMut::new(values, shape).unwrap()
}

/// Runs a call that has one output of this shape.
macro_rules! result {
    ($shape:expr, |$y:ident| $call:expr) => {{
        let shape: &[usize] = &$shape;
        let mut values = vec![1.0_f64; shape.iter().product()];
        let $y = out(&mut values, shape);
        $call.run().unwrap();
        values
    }};
}

#[track_caller]
fn assert_near(got: &[f64], want: impl IntoIterator<Item = f64>) {
    let want: Vec<_> = want.into_iter().collect();
    let near = got.iter().zip(&want).all(|(a, b)| (a - b).abs() < 1e-12);
    assert!(near && got.len() == want.len(), "{got:?} for {want:?}");
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, code: Code, text: &str) {
    let error = result.err().expect("a refusal");
    assert!(error.code == code && error.to_string().contains(text), "{error:?}");
}

#[test]
fn the_five_forms() {
    assert_eq!(result!([2], |y| reduce(Op::Max, matrix(), &[-1], y)), [5.0, 4.0]);
    assert_eq!(result!([3, 2], |y| reduce_modes(Op::Sum, matrix(), "ab", y, "ba"))[1], 4.0);
    assert_eq!(result!([2], |y| reduce_axis(Op::Sum, vector(&X), [1, 3, 2], y)), [4.0, 11.0]);
    assert_eq!(result!([1, 3], |y| reduce_to(Op::Min, matrix(), y)), [1.0, 0.0, 2.0]);
    assert_eq!(result!([], |y| sum_into(matrix(), y)), [16.0]);
}

#[test]
fn options() {
    let sum = |options| result!([2], |y| reduce(Op::Sum, matrix(), &[1], y).with(options));
    let (mask, initial) = (Some(vector(&[true, false, true])), Some(10.into()));
    assert_eq!(sum(Options { mask, initial, ..Options::default() }), [14.0, 16.0]);
    let (alpha, beta, op_a) = (Some(2.into()), Some(0.5.into()), Some(Function::Square));
    assert_eq!(sum(Options { alpha, beta, op_a, ..Options::default() }), [70.5, 40.5]);
    let options =
        Options { weights: Some(vector(&[3, 1, 0])), correction: 1.0, ..Options::default() };
    assert_near(&result!([2], |y| reduce(Op::Var, matrix(), &[1], y).with(options)), [4.0, 4.0]);
    let options = Options { ord: Some(1.0), ..Options::default() };
    assert_eq!(result!([], |y| reduce(Op::VectorNorm, vector(&X), &[0], y).with(options)), [15.0]);
}

#[test]
fn views_stay_inside_their_slices() {
    let backward = View::strided(&X, 5, &[3], &[-2]).unwrap();
    assert_eq!(result!([3], |y| cumulative_sum(backward, 0, Scan::default(), y)), [2.0, 6.0, 11.0]);
    for (first, shape, strides) in [
        (0, [2, 4], [3, 1]),
        (1, [2, 3], [3, 1]),
        (4, [3, 2], [-2, -1]),
        (0, [usize::MAX, 2], [isize::MAX, 1]),
        (0, [2, 2], [isize::MIN, isize::MIN]),
        (7, [0, 1], [1, 1]),
    ] {
        assert_refused(
            View::strided(&X, first, &shape, &strides),
            Code::BufferTooSmall,
            "within 6",
        );
    }
    assert_refused(View::new(&X, &[1 << 32, 1 << 32]), Code::BufferTooSmall, "within 6");
    assert_refused(View::strided(&X, 0, &[2], &[]), Code::InvalidArgument, "strides is []");

    let mut y = [7.0; 2];
    let twice = ViewMut::strided(&mut y, 0, &[2], &[0]).unwrap();
    assert!(reduce(Op::Sum, matrix(), &[1], twice).run().is_err());
    let long = reduce_axis(Op::Sum, vector(&X), [1, 4, 2], out(&mut y, &[2])).run();
    assert_refused(long, Code::BufferTooSmall, "expected at least 8");
    let short = reduce_modes(Op::Sum, matrix(), "a", out(&mut y, &[2]), "a").run();
    assert_refused(short, Code::InvalidArgument, "expected 2 letters");
    assert_refused(
        reduce(Op::Sum, matrix(), &[2], out(&mut y, &[2])).run(),
        Code::InvalidArgument,
        "axis 2",
    );
    assert_eq!(y, [7.0; 2]);
}

#[test]
fn fields_count_strides_in_elements() {
    let x = [Cm31([1, 2]), Cm31([9, 9]), Cm31([3, 4])];
    let (every_other, mut y) = (View::strided(&x, 0, &[2], &[2]).unwrap(), [Cm31::default()]);
    let times_i = Options { initial: Some(Cm31([0, 1]).into()), ..Options::default() };
    reduce(Op::Prod, every_other, &[0], out(&mut y, &[])).with(times_i).run().unwrap();
    assert_eq!(y, [Cm31([0x7fff_ffff - 10, 0x7fff_ffff - 5])]);
}

#[test]
fn threads_share_a_plan_that_takes_new_arrays_and_numbers() {
    let map = [Expr::input(0) * Expr::parameter(0)];
    let options = Options { parameters: &[0.into()], ..Options::default() };
    let plan = map_reduce(Op::Sum, &map, [vector(&X)], &[0], [out(&mut [0.0], &[])])
        .with(options)
        .plan()
        .unwrap();
    assert!(plan.describe().unwrap().contains("reduce 6"));
    std::thread::scope(|scope| {
        for n in 1..5 {
            let plan = &plan;
            scope.spawn(move || {
                let (x, mut y) = ([f64::from(n); 6], [0.0]);
                let (alpha, initial) = (Some(n.into()), Some(100.into()));
                let rest =
                    Operands { parameters: &[2.into()], alpha, initial, ..Operands::default() };
                plan.run(&[vector(&x)], &mut [out(&mut y, &[])], &rest).unwrap();
                assert_eq!(y, [f64::from(n * (12 * n + 100))]);
            });
        }
    });
    let run = |x: View<'_>, rest| plan.run(&[x], &mut [out(&mut [0.0], &[])], &rest);
    assert_refused(run(vector(&X[1..]), Operands::default()), Code::InvalidArgument, "inputs is");
    assert_refused(run(vector(&[0_u8; 6]), Operands::default()), Code::InvalidArgument, "Uint8");
    let masked = Operands { mask: Some(vector(&[true])), ..Operands::default() };
    assert_refused(run(vector(&X), masked), Code::InvalidArgument, "mask is");
    std::thread::spawn(move || drop(plan)).join().unwrap();
}

#[test]
fn maps_and_fused_programs() {
    let x = Expr::input(0);
    let large = Expr::apply(Function::Greater, &[x.clone(), 2.into()]);
    let map = [-(1.5 - &x) * (!&large).cast(DType::Float64)];
    assert_eq!(result!([], |y| map_reduce(Op::Sum, &map, [vector(&X)], &[0], [y])), [-1.5]);
    let least =
        Expr::reduction(Op::Minmax, std::slice::from_ref(&x), Some(&large), 0, &Options::default());
    let map = [&x - x.reduced(Op::Mean) + least];
    assert_eq!(
        result!([2, 3], |y| fuse(&map, [matrix()], &[1], [y])),
        [1.0, 5.0, 3.0, 6.0, 2.0, 4.0]
    );
    let wrong = [Expr::apply(Function::Add, &[x]) + 1];
    let refused = fuse(&wrong, [matrix()], &[1], [out(&mut [0.0; 6], &[2, 3])]).run();
    assert_refused(refused, Code::InvalidArgument, "add");
}

#[test]
fn softmax_and_cross_entropy() {
    let total: f64 = X.iter().map(|x| x.exp()).sum();
    let p = X.map(|x| x.exp() / total);
    let (logs, mean) = (p.map(f64::ln), p.iter().zip(X).map(|(p, x)| p * x).sum::<f64>());
    assert_near(&result!([6], |y| softmax(vector(&X), &[0], y)), p);
    assert_near(&result!([6], |y| log_softmax(vector(&X), &[0], y)), logs);
    let got = result!([6], |y| softmax_backward(vector(&p), vector(&X), &[0], y));
    assert_near(&got, (0..6).map(|i| p[i] * (X[i] - mean)));
    let got = result!([6], |y| log_softmax_backward(vector(&logs), vector(&X), &[0], y));
    assert_near(&got, (0..6).map(|i| X[i] - 15.0 * p[i]));

    let (label, grad) = (View::new(&[2], &[]).unwrap(), View::new(&[3.0], &[]).unwrap());
    let loss = |how| result!([], |y| cross_entropy(vector(&X), label.clone(), 0, how, y));
    assert_near(&loss(Loss::default()), [-logs[2]]);
    assert_eq!(loss(Loss { ignore_index: 2, ..Loss::default() }), [0.0]);
    let got =
        result!([6], |y| cross_entropy_backward(vector(&X), label, grad, 0, Loss::default(), y));
    assert_near(&got, (0..6).map(|i| 3.0 * (p[i] - f64::from(i == 2))));
}

#[test]
fn norms_with_any_of_their_parts() {
    let (x, w, grad) = (vector(&[1.0, 7.0]), vector(&[2.0, 3.0]), vector(&[1.0, 0.0]));
    assert_near(&result!([2], |y| rms_norm(x.clone(), Some(w.clone()), &[0], 0.0, y)), [0.4, 4.2]);
    let layer = |weight, bias| result!([2], |y| layer_norm(x.clone(), weight, bias, &[0], 0.0, y));
    assert_near(&layer(None, Some(w.clone())), [1.0, 4.0]);
    assert_near(&layer(Some(w.clone()), Some(grad.clone())), [-1.0, 3.0]);

    let (mut for_weight, mut for_bias) = ([9.0; 2], [9.0; 2]);
    let (weight, bias) = (Some(out(&mut for_weight, &[2])), Some(out(&mut for_bias, &[2])));
    let gradients = NormGradients { x: None, weight, bias };
    layer_norm_backward(x.clone(), grad.clone(), Some(w), &[0], 0.0, gradients).run().unwrap();
    assert_near(&[for_weight, for_bias].concat(), [-1.0, 0.0, 1.0, 0.0]);
    let got = result!([2], |y| rms_norm_backward(x, grad, None, &[0], 0.0, Some(y), None));
    assert_near(&got, [0.2 - 1.0 / 250.0, -7.0 / 250.0]);
}

#[test]
fn groups() {
    let (x, keys) = (vector(&X), vector(&[1, 0, -1, 1, 0, 1]));
    let offsets = vector(&[0_u8, 2, 6]);
    assert_eq!(
        result!([2], |y| reduce_segments(Op::Sum, x.clone(), offsets, 0, y, None)),
        [6.0, 9.0]
    );
    let mut words = vec![0; group_words(6, 2).unwrap()];
    let count = words.len();
    let grouped = group_keys(&keys, 2, out(&mut words, &[count])).unwrap();
    for keys in [keys, grouped.clone()] {
        let mut places = [0_i64; 2];
        let second = Some(out(&mut places, &[2]));
        let got = result!([2], |y| reduce_by_key(Op::MaxWithIndex, x.clone(), keys, 0, y, second));
        assert_eq!((got, places), (vec![5.0, 4.0], [1, 3]));
    }
    let plan = reduce_by_key(Op::Sum, x.clone(), grouped, 0, out(&mut [0.0; 2], &[2]), None)
        .plan()
        .unwrap();
    let forged = vec![99; count];
    let rest = Operands { indices: Some(vector(&forged)), ..Operands::default() };
    let run = plan.run(std::slice::from_ref(&x), &mut [out(&mut [0.0; 2], &[2])], &rest);
    assert_refused(run, Code::InvalidArgument, "indices is");
    assert_eq!(result!([2], |y| reduce_many(Op::Sum, [x, vector(&X[..2])], y, None)), [15.0, 6.0]);
}

#[test]
fn selection_and_scans() {
    let (mut places, how) = ([0_i64; 2], Selection { smallest: true, unsorted: true });
    assert_eq!(
        result!([2], |y| top_k(vector(&X), 2, 0, how, y, out(&mut places, &[2]))),
        [1.0, 0.0]
    );
    assert_eq!(places, [0, 4]);
    assert_eq!(result!([], |y| median(matrix(), &[0, 1], y)), [2.5]);
    let got = result!([2], |y| quantile(vector(&X), &[0.1, 0.5], &[0], Interpolation::Higher, y));
    assert_eq!(got, [1.0, 3.0]);
    let how = Scan { include_initial: true, reverse: true };
    assert_eq!(result!([3], |y| cumulative_prod(vector(&X[1..3]), 0, how, y)), [15.0, 3.0, 1.0]);
}

#[test]
fn accumulators_are_saved_and_merged() {
    let exact = AccumulatorOptions { exact: true, ..AccumulatorOptions::default() };
    let [mut first, mut second] = [0, 1].map(|_| Accumulator::new(Op::Sum, None, &exact).unwrap());
    first.update(&vector(&[1e100, 1.0])).unwrap();
    let masked = Options { mask: Some(vector(&[true, false])), ..Options::default() };
    second.update_with(&vector(&[-1e100, 5.0]), None, None, &masked).unwrap();
    let mut bytes = second.to_bytes().unwrap();
    first.merge(&Accumulator::from_bytes(&bytes).unwrap()).unwrap();
    let mut total = [0.0];
    first.result(out(&mut total, &[]), None).unwrap();
    assert_eq!(total, [1.0]);
    bytes[99] ^= 1;
    assert_refused(Accumulator::from_bytes(&bytes), Code::InvalidState, "damaged");
}

#[test]
fn a_closures_panic_reaches_its_caller() {
    let sums = |fails_at: usize| {
        let (mut a, mut b) = ([0_u64; 2], [0_u64; 2]);
        let outputs = [out(&mut a, &[2]), out(&mut b, &[2])];
        reduce_closure(Op::Sum, &[2, 1 << 20], &[1], outputs, Options::default(), |row, i| {
            assert!(i != fails_at, "on purpose");
            [row as u64, 1]
        })
        .unwrap();
        (a, b)
    };
    let payload = std::panic::catch_unwind(|| sums(900_000)).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"on purpose"));
    assert_eq!(sums(usize::MAX), ([0, 1 << 20], [1 << 20; 2]));
    let none =
        reduce_closure(Op::Sum, &[1], &[0], [out(&mut [0], &[])], Options::default(), |_, _| {
            [0; 0]
        });
    assert_refused(none, Code::LimitExceeded, "width");
}
