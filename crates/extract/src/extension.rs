/// Whether the extension of `name` is that of an image whose text OCR can read.
pub fn is_image(name: &str) -> bool {
    has_extension(name, IMAGE_EXTENSIONS)
}

/// Whether the extension of `name` is that of a media, archive or other binary file, which need not be downloaded.
pub fn is_media(name: &str) -> bool {
    const MEDIA_EXTENSIONS: &[&str] = &[
        "heic", "psd", "ai", "mp3", "m4a", "wav", "flac", "mp4", "mov", "mkv", "avi", "webm", "zip", "gz",
        "tgz", "xz", "zst", "7z", "tar", "jar", "whl", "iso", "dmg", "exe", "parquet",
    ];
    is_image(name) || has_extension(name, MEDIA_EXTENSIONS)
}

pub(crate) const IMAGE_EXTENSIONS: &[&str] = &["png", "jpg", "jpeg", "tif", "tiff", "gif", "webp", "bmp"];
pub(crate) const MARKDOWN_MEDIA_TYPE: &str = "text/markdown";

const MEDIA_TYPES: &[(&[&str], &str)] = &[
    (&["md", "markdown", "mdx"], MARKDOWN_MEDIA_TYPE),
    (&["txt"], "text/plain"),
    (&["html", "htm"], "text/html"),
    (&["xhtml"], "application/xhtml+xml"),
    (&["pdf"], "application/pdf"),
    (&["docx"], "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
    (&["pptx"], "application/vnd.openxmlformats-officedocument.presentationml.presentation"),
    (&["xlsx"], "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    (&["docm"], "application/vnd.ms-word.document.macroEnabled.12"),
    (&["pptm"], "application/vnd.ms-powerpoint.presentation.macroEnabled.12"),
    (&["xlsm"], "application/vnd.ms-excel.sheet.macroEnabled.12"),
    (&["dotx"], "application/vnd.openxmlformats-officedocument.wordprocessingml.template"),
    (&["potx"], "application/vnd.openxmlformats-officedocument.presentationml.template"),
    (&["ppsx"], "application/vnd.openxmlformats-officedocument.presentationml.slideshow"),
    (&["xltx"], "application/vnd.openxmlformats-officedocument.spreadsheetml.template"),
    (&["dotm"], "application/vnd.ms-word.template.macroEnabled.12"),
    (&["potm"], "application/vnd.ms-powerpoint.template.macroEnabled.12"),
    (&["ppsm"], "application/vnd.ms-powerpoint.slideshow.macroEnabled.12"),
    (&["xltm"], "application/vnd.ms-excel.template.macroEnabled.12"),
    (&["xlsb"], "application/vnd.ms-excel.sheet.binary.macroEnabled.12"),
    (&["doc", "dot"], "application/msword"),
    (&["ppt", "pot", "pps"], "application/vnd.ms-powerpoint"),
    (&["xls", "xlt"], "application/vnd.ms-excel"),
    (&["msg"], "application/vnd.ms-outlook"),
    (&["odt", "ott"], "application/vnd.oasis.opendocument.text"),
    (&["odp", "otp"], "application/vnd.oasis.opendocument.presentation"),
    (&["ods", "ots"], "application/vnd.oasis.opendocument.spreadsheet"),
    (&["epub"], "application/epub+zip"),
    (&["mht", "mhtml"], "multipart/related"),
    (&["ipynb"], "application/x-ipynb+json"),
    (&["png"], "image/png"),
    (&["jpg", "jpeg"], "image/jpeg"),
    (&["tif", "tiff"], "image/tiff"),
    (&["gif"], "image/gif"),
    (&["webp"], "image/webp"),
    (&["bmp"], "image/bmp"),
    (&["csv"], "text/csv"),
    (&["tsv"], "text/tab-separated-values"),
    (&["json"], "application/json"),
    (&["jsonl", "ndjson"], "application/x-ndjson"),
    (&["xml"], "application/xml"),
    (&["yaml", "yml"], "application/yaml"),
    (&["toml"], "application/toml"),
    (&["rst"], "text/x-rst"),
    (&["adoc"], "text/asciidoc"),
    (&["tex"], "text/x-tex"),
    (&["rtf"], "application/rtf"),
    (&["eml"], "message/rfc822"),
    (&["svg"], "image/svg+xml"),
    (&["css"], "text/css"),
    (&["js", "mjs"], "text/javascript"),
];

/// Returns the media type of the file `name`, assuming that its text can be extracted.
///
/// General tables do not assume that: they map `.ts`, for example, to video.
pub fn get_media_type(name: &str) -> &'static str {
    let entry = MEDIA_TYPES.iter().find(|(extensions, _)| has_extension(name, extensions));
    entry.map_or("text/plain", |(_, media_type)| media_type)
}

/// Returns the usual extension of `media_type`.
pub(crate) fn find_extension(media_type: &str) -> Option<&'static str> {
    if media_type.starts_with("video/") || media_type.starts_with("audio/") {
        return Some("mp4");
    }
    let (extensions, _) = MEDIA_TYPES.iter().find(|(_, other)| other.eq_ignore_ascii_case(media_type))?;
    extensions.first().copied()
}

/// Returns the text after the last dot of the file name in the path `name`.
pub fn get_extension(name: &str) -> Option<&str> {
    name.rsplit_once('.').map(|(_, extension)| extension).filter(|extension| !extension.contains('/'))
}

pub(crate) fn has_extension(name: &str, extensions: &[&str]) -> bool {
    get_extension(name)
        .is_some_and(|actual| extensions.iter().any(|expected| expected.eq_ignore_ascii_case(actual)))
}
