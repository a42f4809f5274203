//! Java's login configuration: `module required name="value" ...;`, alone or within `KafkaClient { ... };`.
//!
//! It holds passwords, so no error quotes any of it.

use super::Secret;
use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

const CLIENT_ENTRY: &str = "KafkaClient";

#[derive(Debug)]
pub struct Module {
    pub class: String,
    pub options: BTreeMap<String, Secret>,
}

/// The value of `sasl.jaas.config`.
pub fn parse_property(text: &str) -> Result<Vec<Module>, &'static str> {
    let mut tokens = tokens(text)?.into_iter().peekable();
    let module = module(&mut tokens)?;
    tokens.next().map_or(Ok(vec![module]), |_| Err("it must have exactly one login module"))
}

/// The modules of the entry `KafkaClient`. `${name}` stands for a property of the command line.
pub fn parse_file(text: &str, properties: &BTreeMap<String, String>) -> Result<Vec<Module>, &'static str> {
    let mut tokens = tokens(text.trim_start_matches('\u{feff}'))?.into_iter().peekable();
    while let Some(name) = tokens.next() {
        if tokens.next() != Some(Token::Sign('{')) {
            return Err("an entry's name must be followed by {");
        }
        let mut modules = Vec::new();
        while tokens.next_if_eq(&Token::Sign('}')).is_none() {
            modules.push(module(&mut tokens)?);
        }
        tokens.next_if_eq(&Token::Sign(';'));
        if name == Token::Text(CLIENT_ENTRY.into()) {
            for value in modules.iter_mut().flat_map(|module| module.options.values_mut()) {
                for (name, text) in properties {
                    *value = Secret::new(value.text().replace(&format!("${{{name}}}"), text));
                }
            }
            return Ok(modules);
        }
    }
    Err("it has no entry KafkaClient")
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Sign(char),
}

fn module(tokens: &mut impl Iterator<Item = Token>) -> Result<Module, &'static str> {
    let is_flag = |flag: &str| ["required", "requisite", "sufficient", "optional"].contains(&&*flag.to_lowercase());
    let class = match (tokens.next(), tokens.next()) {
        (Some(Token::Text(class)), Some(Token::Text(flag))) if is_flag(&flag) => class,
        _ => return Err("a login module begins with its class and the word required"),
    };
    let mut options = BTreeMap::new();
    loop {
        match tokens.next() {
            Some(Token::Sign(';')) => return Ok(Module { class, options }),
            Some(Token::Text(name)) => match (tokens.next(), tokens.next()) {
                (Some(Token::Sign('=')), Some(Token::Text(value))) => options.insert(name, Secret::new(value)),
                _ => return Err("an option is written name=\"value\""),
            },
            _ => return Err("a login module ends with a semicolon"),
        };
    }
}

fn tokens(text: &str) -> Result<Vec<Token>, &'static str> {
    let (mut rest, mut tokens) = (text.chars().peekable(), Vec::new());
    while let Some(first) = rest.next() {
        match first {
            '{' | '}' | '=' | ';' => tokens.push(Token::Sign(first)),
            '"' | '\'' => tokens.push(Token::Text(quoted(&mut rest, first)?)),
            '/' if rest.next_if_eq(&'/').is_some() => drop(rest.find(|&c| c == '\n' || c == '\r')),
            '/' if rest.next_if_eq(&'*').is_some() => {
                while rest.find(|&c| c == '*').is_some() && rest.next_if_eq(&'/').is_none() {}
            }
            _ if first.is_whitespace() => {}
            _ => {
                let others = std::iter::from_fn(|| rest.next_if(|&c| !c.is_whitespace() && !"{}=;\"'".contains(c)));
                tokens.push(Token::Text([first].into_iter().chain(others).collect()));
            }
        }
    }
    Ok(tokens)
}

fn quoted(rest: &mut Peekable<Chars>, quote: char) -> Result<String, &'static str> {
    const UNCLOSED: &str = "a quote is not closed";
    let mut text = String::new();
    loop {
        text.push(match rest.next().ok_or(UNCLOSED)? {
            end if end == quote => return Ok(text),
            '\\' => match rest.next().ok_or(UNCLOSED)? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            },
            other => other,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn show(modules: Result<Vec<Module>, &str>) -> String {
        let show = |module: &Module| {
            let options = module.options.iter().map(|(name, value)| format!(" {name}=<{}>", value.text()));
            module.class.clone() + &options.collect::<String>()
        };
        modules.map_or_else(String::from, |modules| modules.iter().map(show).collect())
    }

    #[test]
    fn reads_a_property() {
        for (text, expected) in [
            (
                r#"a.B required user = 'x y' password="p;\"//\\" on=true;"#,
                r#"a.B on=<true> password=<p;"//\> user=<x y>"#,
            ),
            ("a.B required user=x", "a login module ends with a semicolon"),
            ("a.B user=x;", "a login module begins with its class and the word required"),
            ("a.B required password=\"x;", "a quote is not closed"),
            ("a.B required; a.C required;", "it must have exactly one login module"),
        ] {
            assert_eq!(show(parse_property(text)), expected);
        }
    }

    #[test]
    fn finds_the_client_in_a_file_as_windows_saves_it() {
        let text = "\u{feff}/* a **/ Client {\r\n z.K required; };\r\n// KafkaClient {\r\nKafkaClient {\r\n a.B required\r\n keyTab=\"${dir}/k\";\r\n};";
        let properties = [("dir".into(), "/etc".into())].into();
        assert_eq!(show(parse_file(text, &properties)), "a.B keyTab=</etc/k>");
        assert_eq!(show(parse_file("Client { z.K required; };", &properties)), "it has no entry KafkaClient");
        assert!(parse_file("KafkaClient {", &properties).is_err());
    }
}
