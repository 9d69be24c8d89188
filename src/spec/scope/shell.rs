//! Taking a shell's command line apart into the programs that it runs and the files that it redirects.

use brush_parser::{
    ParserOptions,
    ast::{
        Command, CommandPrefixOrSuffixItem, CompoundCommand, CompoundList, IoFileRedirectKind, IoFileRedirectTarget,
        IoHereDocument, IoRedirect, RedirectList, SimpleCommand,
    },
};

use super::{
    programs,
    tokens::{OPENS_EXPANSION, is_descriptor, tokens_of},
    word::{Parsed, Word, may_run_a_script},
};

/// Past any of these limits, nothing is known of a line. The parser recurses, and backtracks in what is nested.
const MAX_LINE_BYTES: usize = 256 << 10;
const MAX_EXPANSIONS: usize = 100;
const MAX_BLOCKS: usize = 12;
const MAX_WORDS: usize = 2000;
/// Of scripts inside the line, at all levels.
const MAX_SCRIPTS: usize = 50;
const OPENS_BLOCK: [&str; 12] =
    ["(", "{", "[[", "!", "if", "while", "until", "for", "case", "select", "function", "coproc"];

/// One program with its arguments.
#[derive(Clone, Debug, Default)]
pub(super) struct Invocation {
    /// The variables that are set for it.
    pub assignments: Vec<Word>,
    pub words: Vec<Word>,
    /// It is inside an argument of another, as in `sh -c '…'`.
    pub is_nested: bool,
}

pub(super) struct Redirect {
    pub file: Word,
    pub writes: bool,
}

pub(super) struct Script {
    pub invocations: Vec<Invocation>,
    pub redirects: Vec<Redirect>,
    /// It substitutes nothing, defines nothing, and redirects to no file.
    pub is_plain: bool,
    loops: Vec<Loop>,
}

/// A `for` whose variable nothing else sets.
struct Loop {
    variable: String,
    values: Vec<Word>,
}

impl Script {
    /// `None` if it cannot be told what the line runs.
    pub fn parse(line: &str) -> Option<Self> {
        let mut reader = Reader {
            script: Self { invocations: Vec::new(), redirects: Vec::new(), is_plain: true, loops: Vec::new() },
            line,
            options: ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() },
            scripts_read: 0,
            words_read: 0,
            is_nested: false,
        };
        // The parser has `unwrap`s, and the line is a model's.
        std::panic::catch_unwind(move || reader.read_line(line).map(|()| reader.script)).ok()?
    }

    /// What the word can be: a loop's values if it is that loop's variable, and otherwise itself.
    pub fn values_of<'a>(&'a self, word: &'a Word) -> Vec<&'a Word> {
        let variable = word.written.trim_matches('"').strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
        let loops = self.loops.iter().filter(|it| Some(&*it.variable) == variable);
        let values: Vec<&Word> = loops.flat_map(|it| &it.values).collect();
        if values.is_empty() { vec![word] } else { values }
    }
}

/// Each method gives `None` if it cannot tell what its part of the line runs.
struct Reader<'a> {
    /// The outermost one.
    line: &'a str,
    script: Script,
    options: ParserOptions,
    scripts_read: usize,
    words_read: usize,
    is_nested: bool,
}

impl Reader<'_> {
    fn read_line(&mut self, line: &str) -> Option<()> {
        self.scripts_read += 1;
        let expansions: usize = OPENS_EXPANSION.iter().map(|sign| line.matches(sign).count()).sum();
        let is_too_much = line.len() > MAX_LINE_BYTES || expansions > MAX_EXPANSIONS || self.scripts_read > MAX_SCRIPTS;
        if is_too_much || line.contains('\0') {
            return None;
        }
        let tokens = tokens_of(line, &self.options)?;
        self.words_read += tokens.len();
        let blocks = tokens.iter().filter(|token| OPENS_BLOCK.contains(&token.to_str())).count();
        if blocks > MAX_BLOCKS || self.words_read > MAX_WORDS {
            return None;
        }
        let program = brush_parser::parse_tokens(&tokens, &self.options).ok()?;
        program.complete_commands.iter().try_for_each(|list| self.read_list(list))
    }

    fn read_list(&mut self, list: &CompoundList) -> Option<()> {
        for item in &list.0 {
            for (_, pipeline) in item.0.iter() {
                pipeline.seq.iter().try_for_each(|command| self.read_command(command))?;
            }
        }
        Some(())
    }

    fn read_command(&mut self, command: &Command) -> Option<()> {
        match command {
            Command::Simple(simple) => self.read_simple(simple),
            Command::Compound(compound, redirects) => {
                self.read_compound(compound)?;
                self.read_redirects(redirects.as_ref())
            }
            Command::Function(function) => {
                self.script.is_plain = false;
                self.read_compound(&function.body.0)?;
                self.read_redirects(function.body.1.as_ref())
            }
            Command::ExtendedTest(test, redirects) => {
                self.read_expression(&test.to_string())?;
                self.read_redirects(redirects.as_ref())
            }
        }
    }

    fn read_compound(&mut self, compound: &CompoundCommand) -> Option<()> {
        match compound {
            CompoundCommand::BraceGroup(group) => self.read_list(&group.list),
            CompoundCommand::Subshell(subshell) => self.read_list(&subshell.list),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.read_list(&clause.0)?;
                self.read_list(&clause.1.list)
            }
            CompoundCommand::IfClause(clause) => {
                self.read_list(&clause.condition)?;
                self.read_list(&clause.then)?;
                for other in clause.elses.iter().flatten() {
                    other.condition.iter().try_for_each(|condition| self.read_list(condition))?;
                    self.read_list(&other.body)?;
                }
                Some(())
            }
            CompoundCommand::ForClause(clause) => {
                self.script.is_plain = false;
                let values = clause.values.iter().flatten().map(|value| self.read_word(&value.value));
                let values = values.collect::<Option<Vec<Word>>>()?;
                let variable = clause.variable_name.clone();
                let setters = [&format!("{variable}="), "read ", "printf -v", "declare ", "eval "];
                if !setters.iter().any(|setter| self.line.contains(setter)) {
                    self.script.loops.push(Loop { variable, values });
                }
                self.read_list(&clause.body.list)
            }
            CompoundCommand::CaseClause(clause) => {
                self.read_word(&clause.value.value)?;
                for case in &clause.cases {
                    for pattern in &case.patterns {
                        self.read_word(&pattern.value)?;
                    }
                    case.cmd.iter().try_for_each(|list| self.read_list(list))?;
                }
                Some(())
            }
            // The parser also takes `( (x) )` for arithmetic, where a shell runs `x`.
            CompoundCommand::Arithmetic(_)
            | CompoundCommand::ArithmeticForClause(_)
            | CompoundCommand::Coprocess(_) => None,
        }
    }

    fn read_expression(&mut self, source: &str) -> Option<()> {
        self.script.is_plain = false;
        (!may_run_a_script(source)).then_some(())
    }

    fn read_simple(&mut self, simple: &SimpleCommand) -> Option<()> {
        let mut invocation = Invocation { is_nested: self.is_nested, ..Invocation::default() };
        for item in simple.prefix.iter().flat_map(|prefix| &prefix.0) {
            invocation.assignments.extend(self.read_item(item)?);
        }
        if let Some(program) = &simple.word_or_name {
            invocation.words.push(self.read_word(&program.value)?);
        }
        for item in simple.suffix.iter().flat_map(|suffix| &suffix.0) {
            invocation.words.extend(self.read_item(item)?);
        }

        let scripts = programs::scripts_in(&invocation.words)?;
        self.script.invocations.push(invocation);
        let was_nested = std::mem::replace(&mut self.is_nested, true);
        let was_plain = self.script.is_plain;
        scripts.iter().try_for_each(|script| self.read_line(script))?;
        // A rule that grants `sh -c` grants whatever that is given.
        self.script.is_plain = was_plain;
        self.is_nested = was_nested;
        Some(())
    }

    /// Gives the word that the item adds to its command, if it adds one.
    fn read_item(&mut self, item: &CommandPrefixOrSuffixItem) -> Option<Option<Word>> {
        match item {
            CommandPrefixOrSuffixItem::Word(word) | CommandPrefixOrSuffixItem::AssignmentWord(_, word) => {
                self.read_word(&word.value).map(Some)
            }
            CommandPrefixOrSuffixItem::IoRedirect(redirect) => self.read_redirect(redirect).map(|()| None),
            CommandPrefixOrSuffixItem::ProcessSubstitution(_, subshell) => {
                self.script.is_plain = false;
                self.read_list(&subshell.list)?;
                Some(Some(Word { text: "/dev/fd/63".into(), ..Word::default() }))
            }
        }
    }

    fn read_word(&mut self, written: &str) -> Option<Word> {
        let Parsed { word, scripts, substitutes } = Word::parse(written, self.line, &self.options)?;
        if substitutes {
            self.script.is_plain = false;
        }
        scripts.iter().try_for_each(|script| self.read_line(script))?;
        Some(word)
    }

    fn read_redirects(&mut self, redirects: Option<&RedirectList>) -> Option<()> {
        redirects.iter().flat_map(|list| &list.0).try_for_each(|redirect| self.read_redirect(redirect))
    }

    fn read_redirect(&mut self, redirect: &IoRedirect) -> Option<()> {
        match redirect {
            IoRedirect::File(_, kind, target) => match target {
                IoFileRedirectTarget::Fd(_) => Some(()),
                IoFileRedirectTarget::Duplicate(word) if is_descriptor(&word.value) => Some(()),
                IoFileRedirectTarget::Duplicate(file) | IoFileRedirectTarget::Filename(file) => {
                    self.add_redirect(&file.value, !matches!(kind, IoFileRedirectKind::Read))
                }
                IoFileRedirectTarget::ProcessSubstitution(_, subshell) => {
                    self.script.is_plain = false;
                    self.read_list(&subshell.list)
                }
            },
            IoRedirect::OutputAndError(file, _) => self.add_redirect(&file.value, true),
            IoRedirect::HereString(_, text) => self.read_word(&text.value).map(drop),
            IoRedirect::HereDocument(_, here) => self.read_here_document(here),
        }
    }

    fn read_here_document(&mut self, here: &IoHereDocument) -> Option<()> {
        // The parser and a shell disagree on where such a document ends.
        let tag = here.here_end.value.trim_matches(['\'', '"']).trim_start_matches('\\');
        let is_plain_tag = tag.chars().all(|character| character.is_alphanumeric() || "_-.".contains(character));
        let text = &here.doc.value;
        if tag.is_empty() || !is_plain_tag || (here.requires_expansion && text.contains("\\\n")) {
            return None;
        }
        if here.requires_expansion && text.contains(['$', '`']) { self.read_expression(text) } else { Some(()) }
    }

    fn add_redirect(&mut self, written: &str, writes: bool) -> Option<()> {
        if written != "/dev/null" {
            let file = self.read_word(written)?;
            self.script.is_plain = false;
            self.script.redirects.push(Redirect { file, writes });
        }
        Some(())
    }
}
