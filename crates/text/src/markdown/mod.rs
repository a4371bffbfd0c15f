//! Finds the structure of a Markdown or plain-text body.

mod base64;
mod boundary;
mod html;
mod layout;
mod parser;
mod references;
mod render;
mod windows;

pub(crate) use boundary::Boundary;
pub(crate) use layout::{Layout, Role};
pub use parser::find_first_heading;
pub(crate) use parser::parse_layout;
pub(crate) use render::render_text;
