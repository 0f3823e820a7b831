//! The SVG's picture in pixels, for ticket systems and chat that show no SVG.

use std::io::{self, Write};

use resvg::tiny_skia::{Color, Pixmap, Transform};
use resvg::usvg::{Options, Tree};

use super::svg;
use crate::capture::Capture;
use crate::output::View;

/// Pixels for each unit of the SVG: small text stays sharp when a reader enlarges it.
const SCALE: f32 = 2.0;
/// A taller picture is scaled down. Uploads are often refused or resampled beyond this.
const MAX_SIDE_PIXELS: f32 = 8000.0;
const FONT_FAMILY: &str = "DejaVu Sans Mono";
/// inferno cuts labels to fit a narrower font than this one.
const STYLE: &str = "#search, #unzoom { display: none } #frames text { font-size: 11px }";

pub fn write(capture: &Capture, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let mut picture = Vec::new();
    svg::write(capture, view, &mut picture)?;
    out.write_all(&rasterize(&picture)?)
}

fn rasterize(picture: &[u8]) -> io::Result<Vec<u8>> {
    let mut options = Options {
        font_family: FONT_FAMILY.into(),
        style_sheet: Some(STYLE.into()),
        ..Options::default()
    };
    // The font is built in, so a host without any draws the same bytes.
    let fonts = options.fontdb_mut();
    fonts.load_font_data(dejavu::sans_mono::regular().to_vec());
    fonts.set_monospace_family(FONT_FAMILY);
    let tree = Tree::from_data(picture, &options).map_err(io::Error::other)?;

    let (width, height) = (tree.size().width(), tree.size().height());
    let scale = SCALE.min(MAX_SIDE_PIXELS / width.max(height));
    let pixels = |units: f32| (units * scale).round().max(1.0) as u32;
    let mut pixmap = Pixmap::new(pixels(width), pixels(height))
        .ok_or_else(|| io::Error::other("the graph has no size"))?;
    pixmap.fill(Color::WHITE);
    let transform = Transform::from_scale(scale, scale);
    resvg::render(&tree, transform, &mut pixmap.as_mut());
    pixmap.encode_png().map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    fn dark_pixels(image: &Pixmap, columns: Range<u32>, rows: Range<u32>) -> usize {
        let places = rows.flat_map(|y| columns.clone().map(move |x| (x, y)));
        let pixels = places.map(|(x, y)| image.pixel(x, y).unwrap());
        pixels.filter(|pixel| pixel.green() < 150).count()
    }

    #[test]
    fn is_the_svg_at_twice_its_size_with_text_and_no_buttons() {
        let saved = include_bytes!("../../../tests/captures/dead-server.offwake");
        let (capture, view) = (Capture::read(&saved[..]).unwrap(), View::default());
        let (mut picture, mut png) = (Vec::new(), Vec::new());
        svg::write(&capture, &view, &mut picture).unwrap();
        write(&capture, &view, &mut png).unwrap();

        let picture = String::from_utf8(picture).unwrap();
        let picture = roxmltree::Document::parse(&picture).unwrap();
        let view_box = picture.root_element().attribute("viewBox").unwrap();
        let pixels = |units: &str| 2 * units.parse::<i32>().unwrap().unsigned_abs();
        let [_, header, width, height] = Vec::from_iter(view_box.split(' ').map(pixels))[..] else {
            panic!("{view_box} is not four numbers");
        };
        let image = Pixmap::decode_png(&png).unwrap();
        assert_eq!((image.width(), image.height()), (width, height));

        let headline = dark_pixels(&image, 0..width, 0..70);
        let labels = dark_pixels(&image, 0..width / 4, height - 300..height);
        let search = dark_pixels(&image, width - 200..width, header + 20..header + 56);
        assert!(headline > 3000 && labels > 1000, "{headline}, {labels}");
        assert_eq!(search, 0);
    }

    #[test]
    fn a_tall_picture_is_scaled_down() {
        let tall = br#"<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="96000"/>"#;
        let image = Pixmap::decode_png(&rasterize(tall).unwrap()).unwrap();
        assert_eq!((image.width(), image.height()), (100, 8000));
    }
}
