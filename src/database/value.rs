//! The values that go into a statement and come out of a query.

use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail};

use crate::model::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Null,
    /// A whole number. A flag is stored as 0 or 1, and a time as the seconds since the Unix epoch.
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

/// Makes the parameters of a statement from a list of numbers, texts, bytes and options of those.
macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$($crate::database::Value::from($value)),*] };
}
pub(crate) use values;

/// One row of a query's result, whose columns are taken from left to right.
pub(crate) struct Row(std::vec::IntoIter<Value>);

impl Row {
    pub(super) fn new(values: Vec<Value>) -> Self {
        Self(values.into_iter())
    }

    pub(crate) fn take<T: FromValue>(&mut self) -> Result<T> {
        T::from_value(self.0.next().context("the row has too few columns")?)
    }

    /// Takes a column of text, and parses it.
    pub(crate) fn parse<T: FromStr<Err: Display>>(&mut self) -> Result<T> {
        self.parse_optional()?.context("a column is empty")
    }

    pub(crate) fn parse_optional<T: FromStr<Err: Display>>(&mut self) -> Result<Option<T>> {
        let parse =
            |text: String| text.parse().map_err(|why| anyhow!("a column is damaged: {why}"));
        self.take::<Option<String>>()?.map(parse).transpose()
    }

    pub(super) fn into_values(self) -> Vec<Value> {
        self.0.collect()
    }
}

pub(crate) trait FromValue: Sized {
    fn from_value(value: Value) -> Result<Self>;
}

macro_rules! convert {
    ($($type:ty: $variant:ident, $to_value:expr, $from_value:expr;)*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant($to_value(value))
            }
        }

        impl FromValue for $type {
            fn from_value(value: Value) -> Result<Self> {
                match value {
                    Value::$variant(inner) => Ok($from_value(inner)?),
                    _ => bail!("a column does not hold a {}", stringify!($type)),
                }
            }
        }
    )*};
}

convert! {
    u16: Integer, i64::from, u16::try_from;
    u32: Integer, i64::from, u32::try_from;
    u64: Integer, |number| i64::try_from(number).unwrap_or(i64::MAX), u64::try_from;
    bool: Integer, i64::from, |number| anyhow::Ok(number != 0);
    Timestamp: Integer, |at: Timestamp| at.seconds() as i64, |at| u64::try_from(at).map(Timestamp::from_seconds);
    String: Text, String::from, anyhow::Ok;
    Vec<u8>: Bytes, Vec::from, anyhow::Ok;
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl FromValue for Value {
    fn from_value(value: Value) -> Result<Self> {
        Ok(value)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Result<Self> {
        (value != Value::Null).then(|| T::from_value(value)).transpose()
    }
}
