//! Draws the manual's end-to-end table as a bar chart, so that its figures are written only once.

use std::fs;

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");
const SERIES: [(&str, &str); 3] = [
    ("Best hand-written receiver", "#8a8f98"),
    ("Hookward, one event at a time", "#e69f00"),
    ("Hookward, batched", "#0072b2"),
];
const LEFT: usize = 190;
const LONGEST_BAR: usize = 490;
const BAR_PITCH: usize = 15;
const GROUP_PITCH: usize = 58;
const TOP: usize = 64;

pub fn run() {
    let page = fs::read_to_string(format!("{DOCS}/performance.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("|---")).skip(1);
    let rows = Vec::from_iter(table.take_while(|line| line.starts_with('|')).map(read_row));
    let highest = rows.iter().flat_map(|(_, rates)| rates).max().unwrap();

    let height = TOP + rows.len() * GROUP_PITCH;
    let mut svg = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 {height}" width="740" font-family="sans-serif" font-size="12">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        text(
            12,
            22,
            r#"font-size="15" font-weight="bold""#,
            "Events per second, from HTTP to a committed row",
        ),
    ];
    for (index, (name, colour)) in SERIES.iter().enumerate() {
        svg.extend([bar(12 + index * 230, 35, 12, colour), text(30 + index * 230, 45, "", name)]);
    }
    for (index, (label, rates)) in rows.iter().enumerate() {
        let top = TOP + index * GROUP_PITCH;
        svg.push(text(LEFT - 8, top + BAR_PITCH + 11, r#"text-anchor="end""#, label));
        for (series, (rate, (_, colour))) in rates.iter().zip(SERIES).enumerate() {
            let (y, width) = (top + series * BAR_PITCH, rate * LONGEST_BAR / highest);
            svg.push(bar(LEFT, y, width, colour));
            svg.push(text(LEFT + width + 5, y + 11, "", &rate.to_string()));
        }
    }
    fs::write(format!("{DOCS}/end-to-end.svg"), svg.join("\n") + "\n</svg>\n").unwrap();
}

/// A row's label, and its rates in the order of `SERIES`.
fn read_row(line: &str) -> (String, [usize; 3]) {
    let cells = Vec::from_iter(line.split('|').skip(1).map(str::trim));
    let rate = |column: usize| cells[column].split(' ').next().unwrap().parse::<usize>().unwrap();
    (cells[..3].join(", "), [rate(3).max(rate(4)), rate(5), rate(6)])
}

fn bar(x: usize, y: usize, width: usize, colour: &str) -> String {
    format!(r#"<rect x="{x}" y="{y}" width="{width}" height="13" fill="{colour}"/>"#)
}

fn text(x: usize, y: usize, style: &str, content: &str) -> String {
    format!(r#"<text x="{x}" y="{y}" {style}>{content}</text>"#)
}
