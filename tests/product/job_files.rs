//! How `oclave submit` reads a job file and the files that it names.

use std::collections::BTreeMap;

use oclave_protocol::{ElementType, Number, spec::JobSpec};
use serde_json::json;

use crate::harness::{Cluster, Home, Run, assert_contains};

const JOB: &str = r#"source = { file = "kernel.cl" }
params = { n = 3 }

[buffers]
x = { file = "x.csv", type = "float32" }

[[steps]]
kernel = "k"
global = ["n"]
args = ["x"]
"#;

fn write_job(home: &Home, job: impl AsRef<[u8]>) {
    home.write("job/job.toml", job);
    home.write("job/kernel.cl", "kernel void k(global float *x) {}\n");
    home.write("job/x.csv", "1,2,3\n4,5,6\n");
}

/// What the portal was told.
fn submitted(cluster: &Cluster, args: &[&str]) -> JobSpec {
    let id = cluster.oclave(&["submit"]).args(args).succeeds();
    cluster.job_description(id.parse().unwrap()).unwrap()
}

#[test]
fn mistakes_name_the_file_line_and_field_and_need_no_portal() {
    let cases = [
        ("n = 3", "n = ", "job/job.toml:2: "),
        ("params =", "params\u{a0}=", "in \"params\\u{a0}= { n = 3 }\""),
        ("n = 3", "n = 99999999999999999999", "job/job.toml:2: this number does not fit"),
        ("n = 3", "n = 'three'", "job/job.toml:2: params.n: expected a number"),
        ("kernel.cl", "lost.cl", "job/job.toml:1: source.file: cannot read job/lost.cl"),
        ("{ file = \"kernel", "{ flie = \"kernel", "job/job.toml:1: source.flie: unknown field"),
        ("x.csv", "lost.csv", "job/job.toml:5: buffers.x.file: cannot read job/lost.csv"),
        ("x.csv", "x.xlsx", "job/job.toml:5: buffers.x.format: the name \"job/x.xlsx\" does not tell"),
        ("x.csv\"", "kernel.cl\", format = 'npy'", "job/job.toml:5: buffers.x.file: job/kernel.cl: "),
        ("type =", "values = [1], type =", "job/job.toml:5: buffers.x: it has both file and values"),
        ("type =", "shape = [4], type =", "job/job.toml:5: buffers.x.shape: [4] has 4 elements"),
        ("type =", "separator = 'dash', type =", "job/job.toml:5: buffers.x.separator: unknown variant"),
        ("{ file = \"kernel.cl\" }", "'kernel.cl'", "write source = { file = \"kernel.cl\" }"),
        ("file = \"x", "flie = \"x", "or `file` and beside it `format`"),
        ("type =", "shape = 'y.shape', type =", "job/job.toml:5: buffers.x.shape: there is no buffer \"y\""),
        ("type =", "shape = 'n', type =", "job/job.toml:5: buffers.x.shape: expected a list of lengths"),
        (
            "\"float32\" }",
            "'float32', output = true }\n[[steps]]\nsave = 'x'",
            "steps[0].save: \"x\" has output = true",
        ),
        ("x.csv", "huge.bin", "job/huge.bin: the file has 65"),
        ("float32", "float", "job/job.toml:5: buffers.x.type: unknown variant"),
        ("global", "globel", "job/job.toml:9: steps[0].globel: unknown field"),
        ("[\"n\"]", "[\"x.shape[2]\"]", "job/job.toml:9: steps[0].global[0]: \"x\" has the shape [2, 3]"),
        ("[\"x\"]", "[\n  \"x\",\n  \"y\",\n]", "job/job.toml:12: steps[0].args[1]: there is no buffer"),
    ];
    let home = Home::new();
    std::fs::File::create(home.write("job/huge.bin", "")).unwrap().set_len(65 << 30).unwrap();
    for (right, wrong, message) in cases {
        write_job(&home, JOB.replace(right, wrong));
        assert_contains(&home.oclave(&["submit", "job/job.toml"]).fails(), message);
    }

    write_job(&home, JOB);
    assert_contains(&home.oclave(&["submit", "job/job.toml", "--set", "m=1"]).fails(), "no param \"m\"; it has n");
    assert_contains(&home.oclave(&["submit", "job/job.toml", "--set", "n=1,5"]).fails(), "is not a number");
    write_job(&home, [JOB.as_bytes(), b"# M\xfcller"].concat());
    assert_contains(&home.oclave(&["submit", "job/job.toml"]).fails(), "job.toml:11: this is not UTF-8");
    assert_contains(&home.oclave(&["submit", "/dev/zero"]).fails(), "limit of 8.0 MiB");
    home.write("job.json", "{ \"source\": \"x\",\n \"steps\": [\n { \"kernel\": \"k\",\n \"global\": [] } ] }");
    assert_contains(&home.oclave(&["submit", "job.json"]).fails(), "job.json:4: steps[0].global: ");
}

#[test]
fn files_as_windows_saves_them_give_the_same_job() {
    let cluster = Cluster::without_nodes();
    let windows = format!("\u{feff}{}", JOB.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for job in [windows.into_bytes(), utf16] {
        write_job(&cluster.home, job);
        cluster.home.write("job/kernel.cl", "\u{feff}kernel void k(global float *x) {}\r\n");
        let spec = submitted(&cluster, &["job/job.toml", "--set", "n = 2"]);
        assert_eq!(spec.source, "kernel void k(global float *x) {}\r\n");
        assert_eq!(spec.source_name.as_deref(), Some("kernel.cl"));
        assert_eq!(spec.params["n"], Number::Signed(2));
        assert_eq!(spec.buffers["x"].element, Some(ElementType::Float32));
    }
}

#[test]
fn numbers_and_csv_options_arrive_intact() {
    let cluster = Cluster::without_nodes();
    let params = "n = 0x10, big = 18446744073709551615, small = -1e-300, odd = nan, low = -inf, many = +1_000";
    write_job(
        &cluster.home,
        JOB.replace("n = 3", params).replace("type =", "decimal = 'comma', skip_rows = 1, type ="),
    );
    cluster.home.write("job/x.csv", "7;8\n1.000;2,5\n3;4\n");
    let spec = submitted(&cluster, &["job/job.toml"]);
    let expected =
        json!({ "n": 16, "big": u64::MAX, "small": -1e-300, "odd": "NaN", "low": "-Infinity", "many": 1000 });
    assert_eq!(serde_json::to_value(&spec.params).unwrap(), expected);
    assert_eq!(
        cluster.oclave(&["arrays", "get", &spec.buffers["x"].array.unwrap().to_string()]).succeeds(),
        "1000,2.5\n3,4"
    );
}

#[test]
fn headers_beside_the_source_are_sent_along() {
    let cluster = Cluster::without_nodes();
    write_job(
        &cluster.home,
        format!("headers.'far.h' = {{ file = '../shared/far.h' }}\nheaders.'text.h' = 'T'\n{JOB}"),
    );
    let source = "#include \"./lib/a.h\"\n  # include<far.h>\n#include \"text.h\"\n#include \"absent.h\"\n";
    let files = [
        ("lib/a.h", "job/lib/a.h", "#include \"b.h\"\n#include \"../top.h\"\n#include \"root.h\""),
        ("lib/b.h", "job/lib/b.h", "#include \"a.h\""),
        ("top.h", "job/top.h", "// top"),
        ("root.h", "job/root.h", "// root"),
        ("far.h", "shared/far.h", "#include \"further.h\""),
        ("further.h", "shared/further.h", "// further"),
        ("text.h", "job/text.h", "T"),
    ];
    files.iter().for_each(|(_, path, text)| _ = cluster.home.write(path, text));
    cluster.home.write("job/text.h", "the job's own text wins");
    let private = cluster.home.write("job/private.h", "nobody asks for this by a relative name");
    cluster.home.write("job/kernel.cl", format!("{source}#include \"{}\"\n", private.display()));
    let expected: BTreeMap<_, _> = files.map(|(name, _, text)| (name.to_owned(), text.to_owned())).into();
    assert_eq!(submitted(&cluster, &["job/job.toml"]).headers, expected);

    cluster.home.write("job/kernel.cl", "#include \"../shared/far.h\"");
    assert_contains(&cluster.oclave(&["submit", "job/job.toml"]).fails(), "leads out of the source's folder");
}

#[test]
fn a_refused_job_leaves_no_upload_behind() {
    let cluster = Cluster::without_nodes();
    write_job(&cluster.home, JOB.replace("[buffers]", "[buffers]\ny = { array = '00000000000000ff' }"));
    let refusal = cluster.oclave(&["submit", "job/job.toml"]).fails();
    assert_contains(&refusal, "job/job.toml:5: buffers.y.array: you have no array");
    assert_eq!(cluster.arrays().count(), 0);
}

#[test]
fn each_output_is_written_in_a_format_that_holds_it_and_the_upload_goes_with_the_job() {
    let cluster = Cluster::new();
    let outputs = "picture = { type = 'uint8', shape = 'x.shape', output = true }
        block = { type = 'int32', shape = [2, 2, 7, 2], output = true }";
    write_job(&cluster.home, JOB.replace("[buffers]", &format!("[buffers]\n{outputs}")));
    let submit = |folder| cluster.oclave(&["submit", "job/job.toml", "--format", "png", "--out", folder]);
    assert_contains(&submit("job/x.csv").fails(), "cannot write in the folder job/x.csv");
    assert_eq!(cluster.arrays().count(), 0);

    let (id, remarks) = submit("out").ends(true);
    assert_contains(&remarks, "picture: uint8 [2, 3]");
    assert_contains(&remarks, "block is written as npy, not png");
    assert!(cluster.home.read("out/picture.png").starts_with(b"\x89PNG"));
    assert!(cluster.home.read("out/block.npy").starts_with(b"\x93NUMPY"));
    cluster.oclave(&["jobs", "delete", &id]).succeeds();
    assert_eq!(cluster.arrays().count(), 0);

    write_job(&cluster.home, JOB);
    assert_contains(&submit("out").ends(true).1, "has no outputs");
    cluster.home.write("job/kernel.cl", "#error only_once\nkernel void k(global float *x) {}");
    let remarks = submit("out").fails();
    assert_contains(&remarks, "only_once");
    assert!(remarks.ends_with("(build_failed): the source did not build"), "{remarks}");
}
