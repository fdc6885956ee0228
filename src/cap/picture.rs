//! Scales down an image that is given as a `data:` URL.

use std::io::Cursor;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use image::codecs::jpeg::JpegEncoder;
use image::imageops::FilterType;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};

use crate::config::Image;

const JPEG_QUALITY: u8 = 90;

/// None of these quotes the image's bytes, as they go into the log.
#[derive(Debug, thiserror::Error)]
pub enum Unscaled {
    #[error("decoding it would take more than `image.max_decoded`")]
    TooLarge,
    #[error("it is not a whole PNG, JPEG or WebP image in base64")]
    Unreadable,
}

/// `None` for an image that is narrow enough, or that is only linked to. A JPEG stays one, and others become PNG.
pub fn scaled(url: &str, caps: Image) -> Result<Option<String>, Unscaled> {
    let data = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    let Some(((_, data), most)) = data.zip(caps.max_width.map(u32::from)) else { return Ok(None) };
    let bytes = STANDARD_PAD_INDIFFERENT.decode(data.replace(['\r', '\n'], "")).map_err(|_| Unscaled::Unreadable)?;
    let format = image::guess_format(&bytes)?;
    let (mut reader, mut limits) = (ImageReader::with_format(Cursor::new(bytes), format), Limits::default());
    limits.max_alloc = Some(caps.max_decoded());
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    // The new file has no note of the orientation, so the pixels are turned instead.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let is_turned = matches!(orientation.to_exif(), 5..=8);
    let (width, height) = decoder.dimensions();
    if most >= if is_turned { height } else { width } {
        return Ok(None);
    } else if decoder.total_bytes() > caps.max_decoded() {
        return Err(Unscaled::TooLarge);
    }
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    let (image, mut out) = (image.resize(most, u32::MAX, FilterType::CatmullRom), Vec::new());
    let format = if format == ImageFormat::Jpeg { format } else { ImageFormat::Png };
    match format {
        ImageFormat::Jpeg => image.write_with_encoder(JpegEncoder::new_with_quality(&mut out, JPEG_QUALITY))?,
        _ => image.write_to(Cursor::new(&mut out), format)?,
    }
    Ok(Some(format!("data:{};base64,{}", format.to_mime_type(), STANDARD.encode(out))))
}

impl From<ImageError> for Unscaled {
    fn from(error: ImageError) -> Self {
        if matches!(error, ImageError::Limits(_)) { Self::TooLarge } else { Self::Unreadable }
    }
}
