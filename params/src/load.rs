//! Reading a parameter file into typed settings.

use std::path::Path;

use trail::{KeyFile, Result};

use crate::limits::{MAX_MISTAKES, MAX_STATEMENTS};
use crate::syntax::{Args, Scanner, in_home};
use crate::{Params, Place, Program, language, read_text};

impl Params {
    /// Reads `file`, and fails with all that it refuses.
    pub fn load(home: &Path, file: &Path, program: Program) -> Result<Self> {
        let params = Self::parse(home, file, &read_text(file)?, program)?;
        params.check().map(|()| params)
    }

    /// Fails with all that is refused, or else with the first key that is missing.
    pub fn check(&self) -> Result<()> {
        self.findings.check()?;
        self.missing_keys().into_iter().next().map_or(Ok(()), Err)
    }

    /// Reads `text` as the content of `file`. What is refused is in [`Params::findings`].
    pub fn parse(home: &Path, file: &Path, text: &str, program: Program) -> Result<Self> {
        let mut params = Self { home: home.to_owned(), ..Self::default() };
        let globals = in_home(home, Path::new("GLOBALS"));
        if program != Program::Globals && globals.exists() {
            params.read(&globals, &read_text(&globals)?, Program::Globals)?;
        }
        params.read(file, text, program)?;
        language::finish(&mut params, &Place { file: file.into(), line: 1 });
        Ok(params)
    }

    /// The home's `ENCKEYS`.
    pub fn key_file(&self) -> KeyFile {
        KeyFile::in_home(&self.home)
    }

    /// An error for each key that the file names and the home cannot give.
    pub fn missing_keys(&self) -> Vec<trail::Error> {
        let selections =
            self.extract.outputs.iter().map(|output| &output.selection).chain([&self.replicat.selection]);
        let mut names: Vec<_> = selections.flat_map(crate::Selection::key_names).collect();
        let trail_keys = self.extract.outputs.iter().filter_map(|output| output.key.as_ref());
        names.extend(trail_keys.map(|key| (&key.place, &*key.name)));
        names.dedup_by_key(|(_, name)| *name);
        names
            .into_iter()
            .filter_map(|(place, name)| Some(self.key_file().key(name).err()?.at(place)))
            .collect()
    }

    fn read(&mut self, file: &Path, text: &str, program: Program) -> Result<()> {
        self.program = program;
        self.scanner.include_text(file, text)?;
        let (home, mut mistakes) = (self.home.clone(), 0);
        while let Some(statement) = self.scanner.next(&self.environment) {
            let excess = if mistakes == MAX_MISTAKES {
                Some(format!("{MAX_MISTAKES} statements are written wrongly"))
            } else {
                (self.findings.0.len() >= MAX_STATEMENTS)
                    .then(|| format!("there are more than {MAX_STATEMENTS} statements"))
            };
            if let Some(excess) = excess {
                let reason = self.scanner.give_up(excess);
                self.reject(&statement.place(0), &statement.keyword().to_uppercase(), &reason);
                break;
            }
            let mut args = Args::new(&statement, &home);
            let outcome = language::apply(&mut args, self);
            let finding = args.finish(outcome);
            mistakes += usize::from(finding.is_malformed);
            self.findings.0.push(finding);
        }
        self.scanner = Scanner::default();
        Ok(())
    }
}
