//! The static files that the server browser and the admin console share, which are embedded in the binary.
//!
//! `style.css` is the base stylesheet, `icon.svg` is the logo, `dom.js` has helpers for DOM elements, and
//! `morph.js` updates a page in place.

pub(crate) const HTML: &str = "text/html; charset=utf-8";
pub(crate) const STYLE: &str = "text/css; charset=utf-8";
pub(crate) const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Returns the content type and contents of the shared file `/assets/{name}`, if there is one.
pub(crate) fn shared(name: &str) -> Option<(&'static str, &'static str)> {
    match name {
        "style.css" => Some((STYLE, include_str!("style.css"))),
        "icon.svg" => Some(("image/svg+xml", include_str!("icon.svg"))),
        "dom.js" => Some((SCRIPT, include_str!("dom.js"))),
        "morph.js" => Some((SCRIPT, include_str!("morph.js"))),
        _ => None,
    }
}
