//! Walking the shell parser's tree of a command line, to gather the line's invocations and redirects.

use brush_parser::{
    ParserOptions,
    ast::{
        CaseClauseCommand, Command, CommandPrefix, CommandPrefixOrSuffixItem, CommandSuffix, CompoundCommand,
        CompoundList, CompoundListItem, ForClauseCommand, FunctionBody, IfClauseCommand, IoFileRedirectKind,
        IoFileRedirectTarget, IoHereDocument, IoRedirect, RedirectList, SimpleCommand, WhileOrUntilClauseCommand,
    },
};

use super::{
    programs,
    read_word::{ParsedWord, may_run_a_script, parse_word},
    script::{Direction, Invocation, Loop, Redirect, Script, Unreadable},
    tokens::{OPENS_EXPANSION, is_descriptor, tokens_of},
    word::Word,
};

/// Past any of these limits, nothing is known of a line. The parser recurses, and backtracks in what is nested.
const MAX_LINE_BYTES: usize = 256 << 10;
const MAX_EXPANSIONS: usize = 100;
const MAX_BLOCKS: usize = 12;
const MAX_WORDS: usize = 2000;
/// This counts the scripts inside the line, at all levels.
const MAX_SCRIPTS: usize = 50;
const OPENS_BLOCK: [&str; 12] =
    ["(", "{", "[[", "!", "if", "while", "until", "for", "case", "select", "function", "coproc"];

pub fn parse_line(line: &str) -> Result<Script, Unreadable> {
    let mut reader = LineReader {
        script: Script { invocations: Vec::new(), redirects: Vec::new(), is_plain: true, loops: Vec::new() },
        line,
        options: ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() },
        scripts_read: 0,
        words_read: 0,
        is_nested: false,
    };
    // The parser has `unwrap`s, and the line is a model's.
    let read = std::panic::catch_unwind(move || {
        reader.read_line(line)?;
        Ok(reader.script)
    });
    read.unwrap_or(Err(Unreadable))
}

struct LineReader<'a> {
    /// The outermost line, also while a script inside it is read.
    line: &'a str,
    script: Script,
    options: ParserOptions,
    scripts_read: usize,
    words_read: usize,
    is_nested: bool,
}

impl LineReader<'_> {
    fn read_line(&mut self, line: &str) -> Result<(), Unreadable> {
        self.scripts_read += 1;
        let expansions: usize = OPENS_EXPANSION.iter().map(|sign| line.matches(sign).count()).sum();
        let is_too_much = line.len() > MAX_LINE_BYTES || expansions > MAX_EXPANSIONS || self.scripts_read > MAX_SCRIPTS;
        if is_too_much || line.contains('\0') {
            return Err(Unreadable);
        }
        let tokens = tokens_of(line, &self.options).ok_or(Unreadable)?;
        self.words_read += tokens.len();
        let blocks = tokens.iter().filter(|token| OPENS_BLOCK.contains(&token.to_str())).count();
        if blocks > MAX_BLOCKS || self.words_read > MAX_WORDS {
            return Err(Unreadable);
        }
        let program = brush_parser::parse_tokens(&tokens, &self.options).map_err(|_| Unreadable)?;
        for list in &program.complete_commands {
            self.read_list(list)?;
        }
        Ok(())
    }

    fn read_list(&mut self, list: &CompoundList) -> Result<(), Unreadable> {
        for CompoundListItem(pipelines, _separator) in &list.0 {
            for (_operator, pipeline) in pipelines.iter() {
                for command in &pipeline.seq {
                    self.read_command(command)?;
                }
            }
        }
        Ok(())
    }

    fn read_command(&mut self, command: &Command) -> Result<(), Unreadable> {
        match command {
            Command::Simple(simple) => self.read_simple(simple),
            Command::Compound(compound, redirects) => {
                self.read_compound(compound)?;
                self.read_redirects(redirects.as_ref())
            }
            Command::Function(function) => {
                let FunctionBody(compound, redirects) = &function.body;
                self.script.is_plain = false;
                self.read_compound(compound)?;
                self.read_redirects(redirects.as_ref())
            }
            Command::ExtendedTest(test, redirects) => {
                self.read_expression(&test.to_string())?;
                self.read_redirects(redirects.as_ref())
            }
        }
    }

    fn read_compound(&mut self, compound: &CompoundCommand) -> Result<(), Unreadable> {
        match compound {
            CompoundCommand::BraceGroup(group) => self.read_list(&group.list),
            CompoundCommand::Subshell(subshell) => self.read_list(&subshell.list),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                let WhileOrUntilClauseCommand(condition, body, ..) = clause;
                self.read_list(condition)?;
                self.read_list(&body.list)
            }
            CompoundCommand::IfClause(clause) => self.read_if(clause),
            CompoundCommand::ForClause(clause) => self.read_for(clause),
            CompoundCommand::CaseClause(clause) => self.read_case(clause),
            // The parser also takes `( (x) )` for arithmetic, where a shell runs `x`.
            CompoundCommand::Arithmetic(_)
            | CompoundCommand::ArithmeticForClause(_)
            | CompoundCommand::Coprocess(_) => Err(Unreadable),
        }
    }

    fn read_if(&mut self, clause: &IfClauseCommand) -> Result<(), Unreadable> {
        self.read_list(&clause.condition)?;
        self.read_list(&clause.then)?;
        for branch in clause.elses.as_deref().unwrap_or_default() {
            if let Some(condition) = &branch.condition {
                self.read_list(condition)?;
            }
            self.read_list(&branch.body)?;
        }
        Ok(())
    }

    fn read_for(&mut self, clause: &ForClauseCommand) -> Result<(), Unreadable> {
        self.script.is_plain = false;
        let mut values = Vec::new();
        for value in clause.values.as_deref().unwrap_or_default() {
            values.push(self.read_word(&value.value)?);
        }
        let variable = clause.variable_name.clone();
        let setters = [&format!("{variable}="), "read ", "printf -v", "declare ", "eval "];
        if !setters.iter().any(|setter| self.line.contains(setter)) {
            self.script.loops.push(Loop { variable, values });
        }
        self.read_list(&clause.body.list)
    }

    fn read_case(&mut self, clause: &CaseClauseCommand) -> Result<(), Unreadable> {
        self.read_word(&clause.value.value)?;
        for case in &clause.cases {
            for pattern in &case.patterns {
                self.read_word(&pattern.value)?;
            }
            if let Some(body) = &case.cmd {
                self.read_list(body)?;
            }
        }
        Ok(())
    }

    fn read_expression(&mut self, source: &str) -> Result<(), Unreadable> {
        self.script.is_plain = false;
        if may_run_a_script(source) { Err(Unreadable) } else { Ok(()) }
    }

    fn read_simple(&mut self, simple: &SimpleCommand) -> Result<(), Unreadable> {
        let mut invocation = Invocation { is_nested: self.is_nested, ..Invocation::default() };
        if let Some(CommandPrefix(items)) = &simple.prefix {
            self.read_items(items, &mut invocation.assignments)?;
        }
        if let Some(program) = &simple.word_or_name {
            invocation.words.push(self.read_word(&program.value)?);
        }
        if let Some(CommandSuffix(items)) = &simple.suffix {
            self.read_items(items, &mut invocation.words)?;
        }

        let scripts = programs::scripts_in(&invocation.words)?;
        self.script.invocations.push(invocation);
        let was_nested = self.is_nested;
        let was_plain = self.script.is_plain;
        self.is_nested = true;
        for script in &scripts {
            self.read_line(script)?;
        }
        // A rule that grants `sh -c` grants whatever that is given.
        self.script.is_plain = was_plain;
        self.is_nested = was_nested;
        Ok(())
    }

    /// Reads what stands before or after a program, and adds the words among it to `words`.
    fn read_items(&mut self, items: &[CommandPrefixOrSuffixItem], words: &mut Vec<Word>) -> Result<(), Unreadable> {
        for item in items {
            match item {
                CommandPrefixOrSuffixItem::Word(word) | CommandPrefixOrSuffixItem::AssignmentWord(_, word) => {
                    words.push(self.read_word(&word.value)?);
                }
                CommandPrefixOrSuffixItem::IoRedirect(redirect) => self.read_redirect(redirect)?,
                CommandPrefixOrSuffixItem::ProcessSubstitution(_, subshell) => {
                    self.script.is_plain = false;
                    self.read_list(&subshell.list)?;
                    // The shell hands the program the path of a pipe.
                    words.push(Word { text: "/dev/fd/63".into(), ..Word::default() });
                }
            }
        }
        Ok(())
    }

    fn read_word(&mut self, written: &str) -> Result<Word, Unreadable> {
        let ParsedWord { word, scripts, substitutes } = parse_word(written, self.line, &self.options)?;
        if substitutes {
            self.script.is_plain = false;
        }
        for script in &scripts {
            self.read_line(script)?;
        }
        Ok(word)
    }

    fn read_redirects(&mut self, redirects: Option<&RedirectList>) -> Result<(), Unreadable> {
        let Some(RedirectList(redirects)) = redirects else { return Ok(()) };
        for redirect in redirects {
            self.read_redirect(redirect)?;
        }
        Ok(())
    }

    fn read_redirect(&mut self, redirect: &IoRedirect) -> Result<(), Unreadable> {
        match redirect {
            IoRedirect::File(_, kind, target) => match target {
                IoFileRedirectTarget::Fd(_) => Ok(()),
                IoFileRedirectTarget::Duplicate(word) if is_descriptor(&word.value) => Ok(()),
                IoFileRedirectTarget::Duplicate(file) | IoFileRedirectTarget::Filename(file) => match kind {
                    IoFileRedirectKind::Read => self.add_redirect(&file.value, Direction::Read),
                    _ => self.add_redirect(&file.value, Direction::Write),
                },
                IoFileRedirectTarget::ProcessSubstitution(_, subshell) => {
                    self.script.is_plain = false;
                    self.read_list(&subshell.list)
                }
            },
            IoRedirect::OutputAndError(file, _) => self.add_redirect(&file.value, Direction::Write),
            IoRedirect::HereString(_, text) => {
                self.read_word(&text.value)?;
                Ok(())
            }
            IoRedirect::HereDocument(_, here) => self.read_here_document(here),
        }
    }

    fn read_here_document(&mut self, here: &IoHereDocument) -> Result<(), Unreadable> {
        let tag = here.here_end.value.trim_matches(['\'', '"']).trim_start_matches('\\');
        let is_plain_tag = tag.chars().all(|character| character.is_alphanumeric() || "_-.".contains(character));
        let text = &here.doc.value;
        // The parser and a shell disagree on where such a document ends.
        if tag.is_empty() || !is_plain_tag || (here.requires_expansion && text.contains("\\\n")) {
            return Err(Unreadable);
        }
        if here.requires_expansion && text.contains(['$', '`']) {
            self.read_expression(text)?;
        }
        Ok(())
    }

    fn add_redirect(&mut self, written: &str, direction: Direction) -> Result<(), Unreadable> {
        if written != "/dev/null" {
            let file = self.read_word(written)?;
            self.script.is_plain = false;
            self.script.redirects.push(Redirect { file, direction });
        }
        Ok(())
    }
}
