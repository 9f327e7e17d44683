/// The start of a text, with a note if there was more.
pub fn clipped(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}\n[cut after {chars} characters]", &text[..end]),
        None => text.into(),
    }
}
