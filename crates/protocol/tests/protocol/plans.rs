use oclave_protocol::{
    from_json,
    plan::{Contents, Keep},
    spec::JobSpec,
};
use serde_json::{Value, json};

use crate::{STORED, plan};

/// Each row is a part of a job, the field at fault and some of the message. `place` makes the part a change.
#[track_caller]
fn refused(place: fn(&Value) -> Value, table: &[(Value, &str, &str)]) {
    let failures = table.iter().filter_map(|(part, field, message)| match plan(place(part)) {
        Err(invalid) if invalid.field == *field && invalid.message.contains(message) => None,
        found => Some(format!("expected {field}: {message}\n   found {:?}\n", found.map(drop))),
    });
    let failures: String = failures.collect();
    assert!(failures.is_empty(), "\n{failures}");
}

#[test]
fn buffers_take_their_layouts_from_contents_and_each_other() {
    let plan = plan(json!({
        "buffers": {
            "a": { "type": "int32", "shape": ["z.shape[1]", "b.size"], "output": true },
            "b": { "type": "int16", "values": [[1, 2], [3, -1]], "shape": ["b.size"] },
            "c": { "type": "complex64", "values": [[1, 2], [3, 4], [5, 6]] },
            "z": { "array": STORED, "type": "complex128" },
        },
        "steps": [{ "repeat": "n", "steps": [{ "save": "c" }] }],
    }))
    .unwrap();
    let layouts: Vec<_> = plan.buffers.iter().map(|buffer| buffer.layout.to_string()).collect();
    assert_eq!(layouts, ["int32 [6, 4]", "int16 [4]", "complex64 [3]", "complex128 [4, 6]"]);
    let kept: Vec<_> = plan.buffers.iter().map(|buffer| buffer.keep).collect();
    assert_eq!(kept, [Keep::Final, Keep::Nothing, Keep::Frames, Keep::Nothing]);
    assert_eq!(plan.buffers[1].contents, Contents::Bytes(vec![1, 0, 2, 0, 3, 0, 255, 255].into()));
    assert_eq!(plan.memory(), 96 + 8 + 24 + 384);
}

#[test]
fn faulty_documents() {
    for (text, field, message) in [
        ("", "", "EOF while parsing"),
        (r#"{"steps": []}"#, "", "missing field `source`"),
        (r#"{"source": "", "steps": []} x"#, "", "trailing characters"),
        (r#"{"source": "", "steps": [{"kernel": "k",}]}"#, "steps[0]", "trailing comma"),
    ] {
        let invalid = from_json::<JobSpec>(text.as_bytes()).unwrap_err();
        assert!(invalid.field == field && invalid.message.contains(message), "{invalid:?}");
    }
}

#[test]
fn faulty_settings() {
    refused(
        Value::clone,
        &[
            (json!({ "sources": "" }), "sources", "unknown field"),
            (json!({ "source": " \n" }), "source", "it is empty"),
            (json!({ "source": "k\0" }), "source", "NUL"),
            (json!({ "name": "a\u{1b}[2J" }), "name", r#""a\u{1b}[2J" has a control character"#),
            (json!({ "options": "-w".repeat(9000) }), "options", "limit of 16384"),
            (json!({ "headers": { "../a.h": "" } }), "headers.../a.h", "relative path"),
            (json!({ "headers": { "/a.h": "" } }), "headers./a.h", "relative path"),
            (json!({ "headers": { "a": "", "a/b.h": "" } }), "headers.a/b.h", "its folder is a header too"),
            (json!({ "params": { "2n": 1 } }), "params", "\"2n\" cannot be a name"),
            (json!({ "params": { "NaN": 1 } }), "params", "NaN is a number"),
            (json!({ "params": { "n": "ten" } }), "params.n", "expected a number"),
            (json!({ "params": { "x": 1 } }), "buffers.x", "a param has this name too"),
            (json!({ "priority": 101 }), "priority", "from -100 to 100"),
            (json!({ "retries": 11 }), "retries", "the limit is 10"),
            (json!({ "timeout": 90 }), "timeout", "a duration such as \"90s\""),
            (json!({ "timeout": "0s" }), "timeout", "more than 0s and at most 30days"),
            (json!({ "devices": { "share": 0 } }), "devices.share", "above 0"),
            (json!({ "devices": { "memory": "25B" } }), "devices.memory", "the buffers need 26 B"),
            (json!({ "steps": [] }), "steps", "at least one step"),
            (json!({ "steps": vec![json!({ "save": "x" }); 10_001] }), "steps", "limit of 10000"),
        ],
    );
}

#[test]
fn faulty_buffers() {
    refused(
        |buffer| json!({ "buffers": { "a": { "type": "int8", "shape": ["b.size"] }, "b": buffer } }),
        &[
            (json!({ "shape": [1] }), "buffers.b", "it needs a type"),
            (json!({ "type": "int8" }), "buffers.b", "it needs a shape, values or an array"),
            (json!({ "type": "float", "shape": [1] }), "buffers.b.type", "`float32`"),
            (json!({ "values": [1], "array": STORED }), "buffers.b", "both values and an array"),
            (json!({ "array": "7" }), "buffers.b.array", "16 hexadecimal digits"),
            (json!({ "array": "0000000000000008" }), "buffers.b.array", "you have no array 0000000000000008"),
            (json!({ "array": STORED, "type": "float32" }), "buffers.b.type", "imaginary parts would be lost"),
            (json!({ "array": STORED, "shape": [5] }), "buffers.b.shape", "5 elements, but the contents have 24"),
            (json!({ "type": "int8", "values": [] }), "buffers.b.values", "it is empty"),
            (json!({ "type": "int8", "values": [[1], [200]] }), "buffers.b.values[1][0]", "200 does not fit int8"),
            (json!({ "type": "int8", "values": [[1], [2, 3]] }), "buffers.b.values[1]", "expected a list of 1"),
            (json!({ "type": "int8", "values": [1, null] }), "buffers.b.values[1]", "a number or a list"),
            (json!({ "type": "complex64", "values": [1, 2, 3] }), "buffers.b.values", "come in pairs"),
            (json!({ "type": "int8", "shape": [2, -1] }), "buffers.b.shape[1]", "0 or more, not -1"),
            (json!({ "type": "int8", "shape": ["n / 4"] }), "buffers.b.shape[0]", "not 2.5; round it"),
            (json!({ "type": "int8", "shape": ["a.size"] }), "buffers.b.shape[0]", "depends on itself"),
            (json!({ "type": "int8", "shape": vec![1; 17] }), "buffers.b.shape", "limit of 16"),
            (json!({ "type": "int8", "shape": [2, 0] }), "buffers.b.shape", "has no elements"),
            (json!({ "type": "int8", "shape": ["1 << 40", "1 << 40"] }), "buffers.b.shape", "limit of 64.0 GiB"),
        ],
    );
}

#[test]
fn faulty_steps() {
    let launch = |field: &str, value| json!({ "kernel": "k", "global": [8], field: value });
    let deep = (0..17).fold(json!({ "save": "x" }), |step, _| json!({ "repeat": 1, "steps": [step] }));
    refused(
        |step| json!({ "steps": [step] }),
        &[
            (json!({}), "steps[0]", "needs one of kernel, repeat"),
            (json!({ "kernel": "k" }), "steps[0]", "it needs global"),
            (launch("swap", json!(["x", "y"])), "steps[0].swap", "a kernel step has no swap"),
            (launch("global", json!([1, 1, 1, 1])), "steps[0].global", "one to three sizes"),
            (launch("global", json!([1.5])), "steps[0].global[0]", "expected a whole number"),
            (launch("local", json!([2, 2])), "steps[0].local", "as many as global has"),
            (launch("args", json!(["x", "z"])), "steps[0].args[1]", "no buffer, param or loop index \"z\""),
            (launch("args", json!([null])), "steps[0].args[0]", "expected a buffer's name"),
            (launch("args", json!([[]])), "steps[0].args[0]", "1 to 16 numbers"),
            (launch("args", json!([[1, "x"]])), "steps[0].args[0][1]", "is a buffer, not a number"),
            (launch("args", json!([{ "local": -4 }])), "steps[0].args[0].local", "0 or more"),
            (json!({ "repeat": 2 }), "steps[0]", "it needs steps"),
            (json!({ "repeat": "t", "index": "t" }), "steps[0].repeat", "loop index \"t\""),
            (json!({ "repeat": 2, "index": "n" }), "steps[0].index", "already names"),
            (json!({ "repeat": 2, "while": "go" }), "steps[0].while", "no buffer \"go\"; the job has x, y"),
            (json!({ "repeat": 2, "steps": [{ "save": "z" }] }), "steps[0].steps[0].save", "no buffer \"z\""),
            (deep, &["steps[0]"; 17].join("."), "17 nested loops are more than the limit of 16"),
            (json!({ "swap": ["x"] }), "steps[0].swap", "two buffers"),
            (json!({ "swap": ["x", "y"] }), "steps[0].swap", "\"x\" is float32 [2, 3] but \"y\" is uint8 [2]"),
            (json!({ "fill": "y" }), "steps[0]", "it needs value"),
            (json!({ "fill": "y", "value": 256 }), "steps[0].value", "256 does not fit uint8"),
            (json!({ "fill": "y", "value": [1, 2] }), "steps[0].value", "expected one uint8 number"),
        ],
    );
}
