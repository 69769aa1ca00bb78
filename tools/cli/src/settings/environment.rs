// SPDX-License-Identifier: BSD-2-Clause

//! A set of environment variables, to work on before it is put to use.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    process::Command,
};

use serde_json::Value;

/// A variable and its value.
pub type Setting = (&'static str, String);

#[derive(Clone, Default)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    pub fn present() -> Self {
        Self(env::vars_os().collect())
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.to_str()
    }

    /// Null if the variable does not hold JSON.
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(self.text(name).unwrap_or_default()).unwrap_or_default()
    }

    /// Sets the variable, or removes it if there is no value.
    pub fn put(&mut self, name: &str, value: Option<impl Into<OsString>>) {
        match value {
            Some(value) => _ = self.0.insert(name.into(), value.into()),
            None => self.remove(name),
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(OsStr::new(name));
    }

    pub fn extend(&mut self, settings: impl IntoIterator<Item = Setting>) {
        for (name, value) in settings {
            self.put(name, Some(value));
        }
    }

    /// What turns `before` into this. A variable with no value is to be removed.
    pub fn changes<'a>(
        &'a self,
        before: &'a Self,
    ) -> impl Iterator<Item = (&'a OsStr, Option<&'a OsStr>)> {
        let removed = before.0.keys().filter(|name| !self.0.contains_key(*name));
        let set = self.0.iter();
        let set = set.filter(|(name, value)| before.0.get(*name) != Some(value));
        let removed = removed.map(|name| (&**name, None));
        removed.chain(set.map(|(name, value)| (&**name, Some(&**value))))
    }

    pub fn give_to(&self, command: &mut Command) {
        command.env_clear().envs(&self.0);
    }

    /// Makes it this process's own, for our messages and for the program that we become.
    ///
    /// # Safety
    ///
    /// The process has one thread.
    pub unsafe fn adopt(&self) {
        for change in self.changes(&Self::present()) {
            // SAFETY: No other thread can read the environment.
            unsafe {
                match change {
                    (name, Some(value)) => env::set_var(name, value),
                    (name, None) => env::remove_var(name),
                }
            }
        }
    }
}
