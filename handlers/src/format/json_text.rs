//! JSON written straight into the output.

pub(super) fn string(text: &str, out: &mut Vec<u8>) {
    if needs_escapes(text.as_bytes()) {
        return serde_json::to_writer(out, text).expect("a vector takes all that is written");
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// With no early end, so that the compiler tests many bytes at once.
#[inline]
fn needs_escapes(text: &[u8]) -> bool {
    text.iter().fold(false, |found, byte| found | matches!(byte, 0..0x20 | b'"' | b'\\'))
}

/// A string whose content `write` appends.
#[inline]
pub(super) fn quoted<T>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.push(b'"');
    let start = out.len();
    let result = write(out);
    if needs_escapes(&out[start..]) {
        let raw = out.split_off(start);
        out.pop();
        string(&String::from_utf8_lossy(&raw), out);
    } else {
        out.push(b'"');
    }
    result
}

/// JSON has no number for NaN and the infinities, so they are strings, as Jackson writes them.
pub(super) fn float<F: Into<f64> + serde::Serialize + Copy>(float: F, out: &mut Vec<u8>) {
    match float.into() {
        f64::INFINITY => string("Infinity", out),
        f64::NEG_INFINITY => string("-Infinity", out),
        other if other.is_nan() => string("NaN", out),
        _ => serde_json::to_writer(out, &float).expect("a vector takes all that is written"),
    }
}

/// `"name":`, ready to be copied.
pub(super) fn label(name: &str) -> Vec<u8> {
    let mut label = Vec::new();
    string(name, &mut label);
    label.push(b':');
    label
}

/// Ends an object or array each of whose members was followed by a comma.
#[inline]
pub(super) fn close(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

/// Spreads the compact JSON from `start` on over indented lines. Numbers keep their digits.
pub(super) fn indent(start: usize, out: &mut Vec<u8>) {
    let (mut depth, mut in_string, mut is_escaped) = (0, false, false);
    let new_line = |depth: usize, out: &mut Vec<u8>| {
        out.push(b'\n');
        out.resize(out.len() + depth * 4, b' ');
    };
    for byte in out.split_off(start) {
        if !in_string && matches!(byte, b'}' | b']') {
            depth -= 1;
            new_line(depth, out);
        }
        out.push(byte);
        if !in_string && matches!(byte, b'{' | b'[' | b',') {
            depth += usize::from(byte != b',');
            new_line(depth, out);
        }
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_string_is_what_serde_json_makes_of_it() {
        for text in ('\0'..'\u{100}').chain(['🎁']).flat_map(|it| [it.to_string(), format!("{:40}{it}.", "")])
        {
            let mut out = Vec::new();
            super::string(&text, &mut out);
            assert_eq!(out, serde_json::to_vec(&text).unwrap());
        }
    }
}
