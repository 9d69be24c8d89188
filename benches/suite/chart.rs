//! The rates as an SVG bar chart.

const LABELS: f64 = 220.0;
const LONGEST: f64 = 420.0;
const ROW: usize = 26;

pub fn bars(rates: &[(String, f64)]) -> String {
    let fastest = rates.iter().map(|&(_, rate)| rate).fold(1.0, f64::max);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='{}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='10' y='22' font-weight='bold'>Durable instant children per second (more is better)</text>\n",
        ROW * (rates.len() + 2)
    );
    for (row, (label, rate)) in rates.iter().enumerate() {
        let top = ROW * row + 38;
        let width = LONGEST * rate / fastest;
        let label = label.replace(['<', '&'], " ");
        let color = if label.contains("SQL") { "#2b6cb0" } else { "#8a8f98" };
        svg += &format!(
            "<text x='{0}' y='{1}' text-anchor='end'>{label}</text>\
             <rect x='{LABELS}' y='{top}' width='{width:.1}' height='18' fill='{color}'/>\
             <text x='{2:.1}' y='{1}'>{rate:.0}</text>\n",
            LABELS - 8.0,
            top + 14,
            LABELS + width + 6.0,
        );
    }
    svg + "</svg>\n"
}
