use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use oclave_compiler::includes::{MOST_FILES, Resolved, resolve};

const FILES: &[(&str, &str)] = &[
    ("/cwd/here.h", "here"),
    ("/cwd/a b/spaced.h", "spaced"),
    ("/cwd/sub/outer.h", "#include \"inner.h\"\n#include \"../here.h\""),
    ("/cwd/sub/inner.h", "inner"),
    ("/cwd/inner.h", "the wrong inner"),
    ("/cwd/loop.h", "#pragma once\n#include \"sub/../loop.h\""),
    ("/cwd/choice.h", "#define CHOSEN \"here.h\""),
    ("/usr/far.h", "far"),
];

fn read(path: &Path) -> Option<(PathBuf, String)> {
    let mut own = PathBuf::new();
    for part in Path::new("/cwd").join(path).components() {
        if part == Component::ParentDir { _ = own.pop() } else { own.push(part) }
    }
    FILES.iter().find(|(name, _)| own == Path::new(name)).map(|(_, text)| (own, (*text).to_owned()))
}

fn resolved(source: &str, options: &str) -> Resolved {
    let embedded = [("lib/one.h", "#include \"two.h\""), ("lib/two.h", "two"), ("far.h", "embedded far")];
    resolve(source, options, &embedded.map(|(name, text)| (name.into(), text.into())).into(), read).unwrap()
}

/// The lines that are no directives, as a compiler that includes each header once would meet them.
fn flatten(text: &str, headers: &mut BTreeMap<String, String>) -> String {
    let line = |line: &str| match line.trim().strip_prefix("#include \"oclave-") {
        Some(name) => {
            flatten(&headers.remove(&format!("oclave-{}", name.trim_end_matches('"'))).unwrap_or_default(), headers)
        }
        None if line.starts_with('#') => String::new(),
        None => line.to_owned(),
    };
    text.lines().map(line).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_way_of_naming_a_file_finds_it() {
    for (source, options, expected) in [
        ("#include \"here.h\"", "", "here"),
        ("\u{feff}  #  include<here.h> // why\r\nrest", "", "here, rest"),
        ("#inc\\\nlude /* a\nb */ \"he\\\r\nre.h\"", "", "here"),
        ("#include \"/usr/far.h\"", "", "far"),
        ("#include <..//usr/far.h>", "", "far"),
        ("#include <far.h>", "-I /usr", "embedded far"),
        ("#include <lib/one.h>", "", "two"),
        ("#include <outer.h>", "-Isub", "inner, here"),
        ("#include <spaced.h>", "-I \"a b\"", "spaced"),
        ("#include <spaced.h>", "-I'/cwd/a b'", "spaced"),
        ("#include <spaced.h>", "-I a\\ b", "spaced"),
        ("#include \"loop.h\"\nend", "", "end"),
        ("#include NAME", "-D NAME=\\\"here.h\\\"", "here"),
        ("#define A B\n#define B <here.h>\n#include A", "", "here"),
        ("#include \"choice.h\"\n#include CHOSEN", "", "here"),
        ("#include TEXT(FOLDER/inner.h)", "-DFOLDER=/cwd/sub", "inner"),
        ("char *s = \"/*\";\n#include \"here.h\"", "", "char *s = \"/*\";, here"),
    ] {
        let Resolved { text, mut headers, .. } = resolved(source, options);
        assert_eq!(flatten(&text, &mut headers), expected, "{source:?} with {options:?}");
        assert!(headers.is_empty(), "{source:?}: {headers:?}");
    }
}

#[test]
fn what_names_no_file_is_left_for_the_compiler() {
    for source in [
        "#if 0\n#include \"missing.h\"\n#endif",
        "/*\n#include \"here.h\"\n*/",
        "// \\\n#include \"here.h\"",
        "x #include \"here.h\"",
        "#define A A\n#include A",
        "#include \"here.h",
    ] {
        let Resolved { text, headers, .. } = resolved(source, "");
        assert_eq!((text.split_once('\n').unwrap().1, headers.len()), (source, 0));
    }
}

#[test]
fn files_keep_their_names_and_lines() {
    let Resolved { text, headers, .. } = resolved("#include \\\n <inner.h>\nthird", "-I sub");
    assert_eq!(text.lines().nth(3), Some("third"));
    assert_eq!(headers.into_values().collect::<Vec<_>>(), ["#line 1 \"sub/inner.h\"\ninner"]);
}

#[test]
fn a_macro_with_several_values_finds_each_under_its_own_name() {
    let source = "#if X\n#define H \"here.h\"\n#else\n#define H \"sub/inner.h\"\n#endif\n#include H";
    let Resolved { text, headers, .. } = resolved(source, "");
    assert!(text.ends_with("#include H"));
    let behind = |name| flatten(&headers[name], &mut headers.clone());
    assert_eq!([behind("here.h"), behind("sub/inner.h")], ["here", "inner"]);
}

#[test]
fn only_folders_leave_the_options() {
    assert_eq!(resolved("", " -I a -D \"X=1 -I\" -Ib -w -I").options, "-D \"X=1 -I\" -w -I");
}

#[test]
fn endless_includes_are_refused() {
    let mut count = 0;
    let endless = |path: &Path| {
        count += 1;
        Some((path.to_owned(), format!("#include <{count}.h>")))
    };
    let error = resolve("#include <0.h>", "", &BTreeMap::new(), endless).unwrap_err().to_string();
    assert!(error.starts_with(&format!("{MOST_FILES}.h: a program may include at most")), "{error}");
}
