use oclave_protocol::{
    Number,
    plan::{Action, Argument},
};
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::json;

use crate::{plan, seeded};

/// The value of an argument inside a loop whose index `t` is 3.
fn evaluate(text: &str) -> Result<Number, String> {
    let launch = json!({ "kernel": "k", "global": [1], "args": [[text]] });
    let plan = plan(json!({ "steps": [{ "repeat": 5, "index": "t", "steps": [launch] }] }));
    let plan = plan.map_err(|invalid| invalid.message)?;
    let Some(Action::Launch(launch)) = plan.all_steps().last().map(|step| &step.action) else { panic!("no launch") };
    let [Argument::Numbers(numbers)] = &launch.args[..] else { panic!("no number") };
    numbers[0].value(&[3]).map_err(|error| error.to_string())
}

#[test]
fn values() {
    for (text, expected) in [
        ("1 + 2 * 3", "7"),
        ("(1 + 2) * 3", "9"),
        ("10 - 4 - 3", "3"),
        ("1 << 2 + 1", "8"),
        ("256 >> 2 >> 1", "32"),
        ("7 / 2", "3.5"),
        ("-7 // 2", "-4"),
        ("7 // -2", "-4"),
        ("-7 % 3", "2"),
        ("7 % -3", "-2"),
        ("7.5 // 2", "3"),
        ("-7.5 % 2", "0.5"),
        ("7.5 % -2", "-0.5"),
        ("7.5 // -2", "-4"),
        ("1 // 0.1", "9"),
        ("1 % 0.1", "0.09999999999999995"),
        ("1e20 % 3", "1"),
        ("2 - -t", "5"),
        ("n * half + t", "8"),
        ("x.shape[0] * 100 + x.shape[-1] * 10 + x.size", "236"),
        ("round_up(1000, 64)", "1024"),
        ("round_up(1024, 64)", "1024"),
        ("ceil(n / 4) + floor(-half)", "2"),
        ("min(n, 4) + max(abs(-2), sqrt(9))", "7"),
        ("log2(1024) * pow(2, -1)", "5"),
        ("1e-1 + .5", "0.6"),
        ("0x1e+1", "31"),
        ("pow(3, 40)", "12157665459056928801"),
        ("0xffffffffffffffff - 1", "18446744073709551614"),
        ("-9223372036854775808", "-9223372036854775808"),
        ("9007199254740993 * 3 / 3", "9007199254740993"),
        ("0xffffffffffffffff * 0xffffffffffffffff", "3.402823669209385e38"),
    ] {
        assert_eq!(evaluate(text).map(|value| value.to_string()).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn refusals() {
    for (text, expected) in [
        ("", "expected a number or a name at the end of the expression"),
        ("2 ** 3", "expected a number or a name at \"* 3\""),
        ("2 n", "expected an operator at \"n\""),
        ("(1", "expected \")\" at the end of the expression"),
        ("min(1)", "expected \",\" at \")\""),
        ("1.2.3", "\"1.2.3\" is not a number"),
        ("1e999", "\"1e999\" is not a number"),
        ("1 / 0", "1 / 0 has no value"),
        ("1 % (t - 3)", "1 % 0 has no value"),
        ("1 << 64", "1 << 64 has no value"),
        ("half << 1", "0.5 << 1 has no value"),
        ("sqrt(-1)", "sqrt(-1) has no value"),
        ("round_up(1, 0)", "round_up(1, 0) has no value"),
        ("sin(1)", "there is no function \"sin\""),
        ("m", "there is no buffer, param or loop index \"m\"; the job has x, y, half, n, t"),
        ("x + 1", "\"x\" is a buffer, not a number"),
        ("x.shape[2]", "\"x\" has the shape [2, 3], with no axis 2"),
        ("x.len", "a buffer has .size and .shape[AXIS], not .len"),
        (&"(".repeat(33), "the expression nests deeper than the limit of 32"),
        (&"1+".repeat(501), "the expression is longer than the limit of 1000 bytes"),
    ] {
        let message = evaluate(text).unwrap_err();
        assert!(message.starts_with(expected), "{text}: {message}");
    }
}

/// An expression with only the parentheses that it needs, and its value by other means than the product's.
#[derive(Clone, Debug)]
struct Term {
    text: String,
    binds: u8,
    /// Small enough for floats to be exact. NaN if there is none.
    value: f64,
}

fn terms() -> impl Strategy<Value = Term> {
    type Operator = (&'static str, u8, fn(f64, f64) -> f64);
    const OPERATORS: &[Operator] = &[
        (">>", 1, |a, b| if (0.0..64.0).contains(&b) { (a / b.exp2()).floor() } else { f64::NAN }),
        ("+", 2, |a, b| a + b),
        ("-", 2, |a, b| a - b),
        ("*", 3, |a, b| a * b),
        ("//", 3, |a, b| if b == 0.0 { f64::NAN } else { (a / b).floor() }),
        ("%", 3, |a, b| a - b * (a / b).floor()),
    ];
    let atom = |text: String, value: f64| Term { text, binds: 4, value };
    let atoms = prop_oneof![
        (-20..20).prop_map(move |integer: i32| atom(integer.to_string(), integer.into())),
        select(&[("t", 3.0), ("n", 10.0), ("x.size", 6.0)][..]).prop_map(move |(name, value)| atom(name.into(), value)),
    ];
    atoms.prop_recursive(3, 16, 2, |inner| {
        (inner.clone(), select(OPERATORS), inner).prop_map(|(left, (symbol, binds, apply), right)| {
            let side =
                |term: &Term, least| if term.binds < least { format!("({})", term.text) } else { term.text.clone() };
            let text = format!("{}{symbol}{}", side(&left, binds), side(&right, binds + 1));
            Term { text, binds, value: apply(left.value, right.value) }
        })
    })
}

const TOKENS: &[&str] = &[
    "(",
    ")",
    ",",
    "-",
    "+",
    "*",
    "/",
    "//",
    "%",
    "<<",
    ">>",
    " ",
    "é",
    ".",
    "t",
    "0",
    "63",
    "0.5",
    "1e308",
    "pow(",
    "round_up(",
    "abs(",
    "x.shape[",
    "]",
    "18446744073709551615",
    "-9223372036854775808",
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn agrees_with_an_independent_evaluator(term in terms()) {
        let expected = Some(term.value).filter(|value| !value.is_nan());
        prop_assert_eq!(evaluate(&term.text).ok().map(Number::real), expected);
    }

    #[test]
    fn any_text_is_finite_or_refused(text in prop_oneof![".*", vec(select(TOKENS), 1..8).prop_map(|all| all.concat())]) {
        prop_assert!(evaluate(&text).map_or_else(|message| !message.is_empty(), |value| value.real().is_finite()));
    }

    #[test]
    fn quotient_and_remainder_are_exact_over_64_bits(dividend: i64, divisor: i64, shift in 0..63u32) {
        let divisor = (divisor >> shift) | 1i64;
        let whole = |symbol| evaluate(&format!("{dividend} {symbol} {divisor}")).unwrap().whole().unwrap();
        let (quotient, remainder, divisor) = (whole("//"), whole("%"), i128::from(divisor));
        prop_assert_eq!(quotient * divisor + remainder, i128::from(dividend));
        prop_assert!((0..divisor.abs()).contains(&(remainder * divisor.signum())));
    }
}
