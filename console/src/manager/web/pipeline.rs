//! The drawing of a home's groups, the trails between them, and what lies beyond.

use std::path::Path;

use groups::Program;
use trail::Position;

use super::markup::{css_class, escaped, shortened, target_name};
use crate::manager::survey::{GroupState, Survey};

const NODE_WIDTH: usize = 164;
const NODE_HEIGHT: usize = 52;
const COLUMN_STEP: usize = NODE_WIDTH + 36;
const ROW_STEP: usize = NODE_HEIGHT + 16;
const LINE_CHARS: usize = 22;

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Group,
    Trail,
    /// A source, a target or another host.
    Outside,
}

struct Node {
    shape: Shape,
    title: String,
    note: String,
    css_class: &'static str,
}

#[derive(Default)]
struct Pipeline {
    nodes: Vec<Node>,
    edges: Vec<(usize, usize)>,
}

pub fn render(survey: &Survey) -> String {
    let mut pipeline = Pipeline::default();
    for inbound in &survey.inbound {
        let (note, css_class) =
            if inbound.is_connected { ("sender, connected", "") } else { ("sender, not connected", "warn") };
        let sender = pipeline.add(Node {
            shape: Shape::Outside,
            title: inbound.sender.to_string(),
            note: note.into(),
            css_class,
        });
        let trail = pipeline.trail(&inbound.trail, inbound.end);
        pipeline.edges.push((sender, trail));
    }
    survey.groups.iter().for_each(|seen| pipeline.group(seen, survey));
    for hold in survey.holds.iter().filter(|hold| hold.group.is_none()) {
        let edge = (pipeline.trail(&hold.trail, None), pipeline.remote(&hold.destination));
        pipeline.edges.push(edge);
    }
    pipeline.draw()
}

impl Pipeline {
    fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn outside(&mut self, title: &str, note: &str) -> usize {
        self.add(Node {
            shape: Shape::Outside,
            title: title.to_owned(),
            note: note.to_owned(),
            css_class: "",
        })
    }

    fn remote(&mut self, destination: &str) -> usize {
        let (host, trail) = destination.split_once('/').unwrap_or_default();
        self.outside(trail, &format!("on {host}"))
    }

    fn trail(&mut self, path: &Path, end: Option<Position>) -> usize {
        let here = std::env::current_dir().unwrap_or_default();
        let title = path.strip_prefix(&here).or(path.strip_prefix(".")).unwrap_or(path).display().to_string();
        let known = self.nodes.iter().position(|node| node.shape == Shape::Trail && node.title == title);
        let index = known.unwrap_or_else(|| {
            self.add(Node { shape: Shape::Trail, title, note: "trail".into(), css_class: "" })
        });
        if let Some(Position { seqno, rba }) = end {
            self.nodes[index].note = format!("trail, at {seqno}:{rba}");
        }
        index
    }

    fn group(&mut self, seen: &GroupState, survey: &Survey) {
        let (name, status) = (seen.group.name.as_str(), seen.observed.status.clone().unwrap_or_default());
        let note =
            format!("{}, {}", seen.group.program.command(), seen.observed.state().to_string().to_lowercase());
        let from = match &seen.input {
            Some(trail) => Some(self.trail(trail.path(), None)),
            None => (!status.source.is_empty()).then(|| match status.source.split_once(' ') {
                Some((kind @ ("PostgreSQL" | "Oracle"), place)) => {
                    self.outside(kind, place.trim_start_matches("at "))
                }
                _ => self.outside(&status.source, "source"),
            }),
        };
        let own =
            self.add(Node { shape: Shape::Group, title: name.to_owned(), note, css_class: css_class(seen) });
        self.edges.extend(from.map(|from| (from, own)));
        let holds: Vec<_> = survey.holds.iter().filter(|hold| hold.group.as_deref() == Some(name)).collect();
        let is_shipped = |output: &str| {
            holds.iter().any(|hold| hold.destination == output || hold.trail == Path::new(output))
        };
        let mut ends: Vec<_> = holds.iter().map(|hold| self.remote(&hold.destination)).collect();
        for (output, end) in status.outputs.iter().filter(|(output, _)| !is_shipped(output)) {
            ends.push(self.trail(Path::new(output), Some(*end)));
        }
        if seen.group.program == Program::Replicat {
            let names = status.targets.iter().map(|target| target_name(target));
            ends.extend(names.map(|(kind, place)| self.outside(&kind, &place)));
        }
        self.edges.extend(ends.into_iter().map(|end| (own, end)));
    }

    /// Each node stands right of all that feed it, and no higher than the first of them.
    fn cells(&self) -> Vec<(usize, usize)> {
        let count = self.nodes.len();
        let mut cells = vec![(0, 0); count];
        for _ in 0..count {
            for (from, to) in &self.edges {
                cells[*to].0 = cells[*to].0.max(cells[*from].0 + 1).min(count);
            }
        }
        let (mut is_placed, mut row) = (vec![false; count], 0);
        let mut roots: Vec<_> = (0..count).collect();
        roots.sort_by_key(|node| cells[*node].0);
        let mut stack: Vec<_> = roots.into_iter().rev().collect();
        while let Some(node) = stack.pop() {
            if std::mem::replace(&mut is_placed[node], true) {
                continue;
            }
            cells[node].1 = row;
            let depth = stack.len();
            stack.extend(
                self.edges
                    .iter()
                    .rev()
                    .filter(|(from, to)| *from == node && !is_placed[*to])
                    .map(|(_, to)| *to),
            );
            row += usize::from(stack.len() == depth);
        }
        cells
    }

    fn draw(&self) -> String {
        let corners: Vec<_> = self
            .cells()
            .into_iter()
            .map(|(column, row)| (2 + column * COLUMN_STEP, 2 + row * ROW_STEP))
            .collect();
        let Some(width) = corners.iter().map(|(x, _)| x + NODE_WIDTH + 2).max() else { return String::new() };
        let height = corners.iter().map(|(_, y)| y + NODE_HEIGHT + 2).max().unwrap_or(0);
        let mut svg = format!(
            r#"<section class="pipeline"><svg viewBox="0 0 {width} {height}" width="{width}" role="img" aria-label="The pipeline">
<defs><marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto"><path d="M0 0L8 4L0 8z"/></marker></defs>"#
        );
        for (from, to) in &self.edges {
            let ((x1, y1), (x2, y2)) = (corners[*from], corners[*to]);
            let (x1, y1, y2) = (x1 + NODE_WIDTH, y1 + NODE_HEIGHT / 2, y2 + NODE_HEIGHT / 2);
            let (bend, straight) = (x1 + 20, x2 - 8.min(x2));
            svg += &format!(
                r##"<path class="edge" d="M{x1} {y1}C{bend} {y1} {} {y2} {straight} {y2}H{x2}" marker-end="url(#tip)"/>"##,
                x1 + 4
            );
        }
        for (node, (x, y)) in self.nodes.iter().zip(corners) {
            let (class, radius) = match node.shape {
                Shape::Group => ("group", 8),
                Shape::Trail => ("trail", 1),
                Shape::Outside => ("outside", NODE_HEIGHT / 2),
            };
            let whole = if node.shape == Shape::Outside {
                format!("{}: {}", node.title, node.note)
            } else {
                node.title.clone()
            };
            let [title, note] = [&node.title, &node.note].map(|text| escaped(shortened(text, LINE_CHARS)));
            let (middle, css_class, whole) = (NODE_WIDTH / 2, node.css_class, escaped(whole));
            svg += &format!(
                r#"<g class="node {class} {css_class}" transform="translate({x} {y})"><title>{whole}</title>
<rect width="{NODE_WIDTH}" height="{NODE_HEIGHT}" rx="{radius}"/><text x="{middle}" y="23">{title}</text><text class="note" x="{middle}" y="39">{note}</text></g>"#
            );
        }
        svg + "</svg></section>"
    }
}
