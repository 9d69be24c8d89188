//! Cutting a command line into tokens, for the lines on which the shell parser agrees with a shell.

use brush_parser::{ParserOptions, Token, TokenizerOptions, uncached_tokenize_str};

/// The parser's time doubles with each level of brackets inside an expansion or an array's index.
pub(super) const MAX_BRACKETS: usize = 10;
pub(super) const OPENS_EXPANSION: [&str; 3] = ["$(", "${", "$["];
const OPENS_HERE_DOCUMENT: [&str; 2] = ["<<", "<<-"];

/// Gives `None` if the line is not valid, or if the parser cannot be trusted with it.
pub(super) fn tokens_of(line: &str, options: &ParserOptions) -> Option<Vec<Token>> {
    let options = options.tokenizer_options();
    let may_have_here_document = line.replace("\\\n", "").contains("<<");
    let tokens = if may_have_here_document {
        tokens_with_here_documents(line, &options)?
    } else {
        uncached_tokenize_str(line, &options).ok()?
    };
    if tokens.windows(2).any(has_huge_descriptor) || outside_documents(&tokens).any(has_deep_index) {
        return None;
    }
    Some(tokens)
}

/// The parser can hang or panic if its input ends while it deals with a here-document. So it is given one more line,
/// with a word that is too long to be a tag or to be used up.
fn tokens_with_here_documents(line: &str, options: &TokenizerOptions) -> Option<Vec<Token>> {
    let padding = ":".repeat(2 * line.len());
    let mut tokens = uncached_tokenize_str(&format!("{line}\n{padding}"), options).ok()?;
    if tokens.pop()?.to_str() != padding || has_misread_expansion(line, &tokens) {
        return None;
    }
    Some(tokens)
}

/// While a here-document is due, the parser moves text into and out of expansions. It reads `cat <<END $(date)` as
/// `cat <<END date $()`. So each word with an expansion is compared with the place that it came from.
fn has_misread_expansion(line: &str, tokens: &[Token]) -> bool {
    for token in outside_documents(tokens) {
        let text = token.to_str();
        if !OPENS_EXPANSION.iter().any(|sign| text.contains(sign)) {
            continue;
        }
        let place = token.location();
        let source: String = line.chars().take(place.end.index).skip(place.start.index).collect();
        if without_spacing(&source) != without_spacing(text) || has_blank_tag(text) {
            return true;
        }
    }
    false
}

/// All tokens but the texts of here-documents, each of which follows its operator and its tag.
fn outside_documents(tokens: &[Token]) -> impl Iterator<Item = &Token> {
    let is_document = |index: usize| index >= 2 && opens_here_document(&tokens[index - 2]);
    (0..tokens.len()).filter(move |&index| !is_document(index)).map(|index| &tokens[index])
}

fn opens_here_document(token: &Token) -> bool {
    matches!(token, Token::Operator(operator, _) if OPENS_HERE_DOCUMENT.contains(&operator.as_str()))
}

fn without_spacing(text: &str) -> String {
    text.replace("\\\n", "").split_whitespace().collect()
}

/// Inside an expansion, the parser takes the first of two blanks after `<<` for the tag.
fn has_blank_tag(word: &str) -> bool {
    let word = word.replace('\t', " ");
    OPENS_HERE_DOCUMENT.iter().any(|operator| word.contains(&format!("{operator}  ")))
}

pub(super) fn is_descriptor(word: &str) -> bool {
    word.strip_suffix('-').unwrap_or(word).chars().all(|character| character.is_ascii_digit())
}

/// The parser tries each word that starts as `name[` as an assignment to an array.
fn has_deep_index(token: &Token) -> bool {
    let after_name = token.to_str().trim_start_matches(|letter: char| letter.is_ascii_alphanumeric() || letter == '_');
    after_name.starts_with('[') && count_brackets(after_name) > MAX_BRACKETS
}

pub(super) fn count_brackets(text: &str) -> usize {
    text.matches(['(', '{', '[']).count()
}

/// The parser panics on a number before `>` that does not fit its type.
fn has_huge_descriptor(pair: &[Token]) -> bool {
    let [number, operator] = pair else { return false };
    let is_huge = number.to_str().len() > 9 && is_descriptor(number.to_str());
    let touches = number.location().end.index == operator.location().start.index;
    is_huge && touches && operator.to_str().starts_with(['<', '>'])
}
