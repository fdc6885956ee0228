//! The inside of a snapshot file. Nothing documents it, so a probe must vouch for whatever is done with it here.
//!
//! After a header and the tokens comes a section for each attention cache, and that of the sliding layers is the last.
//! A section lists its cells, and then has each layer's keys and values for them.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Bytes that some models add to each cell, and words that some builds add before the layers.
const DIALECTS: [(i64, i64); 6] = [(0, 2), (0, 0), (8, 2), (8, 0), (12, 2), (12, 0)];
const MOST_LAYERS: u64 = 1024;
const MOST_TYPES: u64 = 256;
const WIDEST_LAYER: u64 = 1 << 16;

#[derive(Default)]
struct Section {
    /// Whether values are transposed, as they are without flash attention, and each layer's types and sizes.
    shape: Vec<u64>,
    cells: u64,
    /// Where that number stands.
    cells_at: u64,
    oldest: u64,
    cell_bytes: usize,
    /// The end of each list that has an item for every cell, with the size of an item. The cells' own is the first.
    lists: Vec<(u64, usize)>,
}

/// What must be the same in an engine that is to restore the file. `None` if it is not understood.
pub fn shape(path: &Path) -> Option<Vec<u64>> {
    let file = File::open(path).ok()?;
    DIALECTS.iter().find_map(|dialect| Reader::after_tokens(&file)?.section(*dialect)).map(|first| first.shape)
}

/// Adds a blank cell just before the window, and gives the new size. No later token attends to that cell, but some
/// builds leave it out of the file and then refuse to go on without it.
pub fn widen(path: &Path) -> Option<u64> {
    let file = File::options().read(true).write(true).open(path).ok()?;
    let size = file.metadata().ok()?.len();
    let window = DIALECTS.iter().find_map(|dialect| {
        let mut reader = Reader::after_tokens(&file)?;
        let (_, window) = (reader.section(*dialect)?, reader.section(*dialect)?);
        (reader.at == size).then_some(window)
    })?;
    let position = u32::try_from(window.oldest.checked_sub(1)?).ok()?;

    // From the end backwards, so that nothing is overwritten before it has been moved.
    let growth: u64 = window.lists.iter().map(|(_, item)| *item as u64).sum();
    let (mut end, mut shift, mut moved) = (size, growth, Vec::new());
    for (at, item) in window.lists.iter().copied().rev() {
        moved.clear();
        moved.resize(item + (end - at) as usize, 0);
        file.read_exact_at(&mut moved[item..], at).ok()?;
        (end, shift) = (at, shift - item as u64);
        file.write_all_at(&moved, at + shift).ok()?;
    }
    file.write_all_at([position, 1].map(u32::to_le_bytes).as_flattened(), end).ok()?;
    file.write_all_at(&(window.cells as u32 + 1).to_le_bytes(), window.cells_at).ok()?;
    Some(size + growth)
}

struct Reader<'a> {
    file: BufReader<&'a File>,
    at: u64,
    size: u64,
}

impl<'a> Reader<'a> {
    fn after_tokens(mut file: &'a File) -> Option<Self> {
        file.rewind().ok()?;
        let mut reader = Self { size: file.metadata().ok()?.len(), file: BufReader::new(file), at: 0 };
        reader.skip(8)?;
        let tokens = reader.number(4)?;
        reader.skip(4 * tokens as i64)?;
        Some(reader)
    }

    /// Separate slots have a stream each, of which only the saved one has cells.
    fn section(&mut self, dialect: (i64, i64)) -> Option<Section> {
        let mut found = None;
        for _ in 0..self.number(4)? {
            let (cells_at, cells) = (self.at, self.number(4)?);
            if cells > 0 && found.replace(Section { cells_at, ..self.stream(cells, dialect)? }).is_some() {
                return None;
            }
        }
        found
    }

    fn stream(&mut self, cells: u64, (cell_extra, header_extra): (i64, i64)) -> Option<Section> {
        let mut section =
            Section { cells, oldest: u64::MAX, cell_bytes: 12 + cell_extra as usize, ..Section::default() };
        for _ in 0..cells {
            section.oldest = section.oldest.min(self.number(4)?);
            self.number(4).filter(|sequences| *sequences == 1)?;
            self.skip(cell_extra + 4)?;
        }
        section.lists.push((self.at, section.cell_bytes));
        let transposed = self.number(4).filter(|flag| *flag <= 1)?;
        let layers = self.number(4).filter(|layers| (1..=MOST_LAYERS).contains(layers))?;
        self.skip(4 * header_extra)?;
        section.shape.push(transposed);
        for is_transposed in [false, transposed == 1] {
            for _ in 0..layers {
                let kind = self.number(4).filter(|kind| *kind < MOST_TYPES)?;
                let (item, lists) =
                    if is_transposed { (self.number(4)?, self.number(4)?) } else { (self.number(8)?, 1) };
                section.shape.extend([kind, item, lists]);
                for _ in 0..Some(lists).filter(|lists| item > 0 && *lists <= WIDEST_LAYER)? {
                    self.skip(i64::try_from(cells.checked_mul(item)?).ok()?)?;
                    section.lists.push((self.at, item as usize));
                }
            }
        }
        Some(section)
    }

    fn number(&mut self, bytes: usize) -> Option<u64> {
        let mut number = [0; 8];
        self.file.read_exact(&mut number[..bytes]).ok()?;
        self.at += bytes as u64;
        Some(u64::from_le_bytes(number))
    }

    fn skip(&mut self, bytes: i64) -> Option<()> {
        self.at = self.at.checked_add_signed(bytes).filter(|at| *at <= self.size)?;
        self.file.seek_relative(bytes).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two streams of two layers, of which the first is empty. Each item is its cell's position, or 0 for `blank`.
    fn section(positions: &[u32], blank: u32, transposed: bool) -> Vec<u32> {
        let items = || positions.iter().map(|position| if *position == blank { 0 } else { *position });
        let mut words = vec![2, 0, positions.len() as u32];
        words.extend(positions.iter().flat_map(|position| [*position, 1, 0]));
        words.extend([transposed.into(), 2, 32, 32]);
        for is_transposed in [false, false, transposed, transposed] {
            words.extend([1, 4, if is_transposed { 3 } else { 0 }]);
            (0..if is_transposed { 3 } else { 1 }).for_each(|_| words.extend(items()));
        }
        words
    }

    fn file(window: &[u32], transposed: bool) -> Vec<u8> {
        let words = [vec![7, 4, 2, 9, 9], section(&[0, 1, 2, 3, 4, 5], 9, transposed), section(window, 2, transposed)];
        words.concat().into_iter().flat_map(u32::to_le_bytes).collect()
    }

    fn on_disk<T>(bytes: &[u8], act: impl Fn(&Path) -> T) -> (T, Vec<u8>) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        (act(file.path()), std::fs::read(&file).unwrap())
    }

    #[test]
    fn widening_adds_one_blank_cell_before_the_window_and_changes_nothing_else() {
        for transposed in [false, true] {
            let wider = file(&[5, 3, 4, 2], transposed);
            assert_eq!(on_disk(&file(&[5, 3, 4], transposed), widen), (Some(wider.len() as u64), wider));
        }
    }

    #[test]
    fn a_file_that_is_not_understood_to_its_last_byte_is_left_alone() {
        let whole = file(&[5, 3, 4], true);
        for bytes in (0..whole.len()).map(|end| whole[..end].to_vec()).chain([[&whole[..], &[0]].concat()]) {
            assert_eq!(on_disk(&bytes, widen), (None, bytes));
        }
    }

    #[test]
    fn the_shape_tells_flash_attention_and_not_the_content() {
        let of = |window: &[u32], transposed| on_disk(&file(window, transposed), shape).0.unwrap();
        assert_eq!(of(&[3], true), of(&[4, 5], true));
        assert_ne!(of(&[3], true), of(&[3], false));
    }
}
