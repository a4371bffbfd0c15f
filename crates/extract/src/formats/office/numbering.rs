//! Computes the numbers that Word displays before paragraphs and headings.

use foldhash::{HashMap, HashSet};
use office_oxide::docx::{NumberFormat, NumberingDefinitions, ParagraphProperties};

use crate::formats::{
    counter::CounterStyle,
    package::{find_child, get_attribute, get_child_value},
};

const LEVEL_COUNT: usize = 9;

/// The settings in `numbering.xml` that the library does not expose. A key is the id of a list definition, and
/// perhaps a level.
#[derive(Default)]
pub(super) struct NumberingSettings {
    /// Levels that display all numbers in digits.
    legal_levels: HashSet<(u32, u8)>,
    /// A level restarts only after the levels below this index. By default, that is its own.
    restart_limits: HashMap<(u32, u8), u8>,
    levels_by_style: HashMap<(u32, String), u8>,
    /// Definitions that refer to another through a list style.
    linked_ids: HashMap<u32, u32>,
}

impl NumberingSettings {
    pub fn parse(xml: &str) -> Option<Self> {
        let (tree, mut settings) = (roxmltree::Document::parse(xml).ok()?, Self::default());
        let (mut ids_by_list_style, mut references) = (HashMap::default(), Vec::new());
        for definition in tree.root_element().children() {
            let Some(id) = get_attribute(definition, "abstractNumId").and_then(|id| id.parse().ok()) else {
                continue;
            };
            if let Some(style) = get_child_value(definition, &["styleLink"]) {
                ids_by_list_style.insert(style, id);
            }
            if let Some(style) = get_child_value(definition, &["numStyleLink"]) {
                references.push((id, style));
            }
            for level in definition.children() {
                let Some(index) = get_attribute(level, "ilvl").and_then(|index| index.parse().ok()) else {
                    continue;
                };
                if find_child(level, &["isLgl"]).is_some()
                    && !matches!(get_child_value(level, &["isLgl"]), Some("0" | "false"))
                {
                    settings.legal_levels.insert((id, index));
                }
                if let Some(limit) =
                    get_child_value(level, &["lvlRestart"]).and_then(|limit| limit.parse().ok())
                {
                    settings.restart_limits.insert((id, index), limit);
                }
                if let Some(style) = get_child_value(level, &["pStyle"]) {
                    settings.levels_by_style.insert((id, style.to_owned()), index);
                }
            }
        }
        settings.linked_ids = references
            .into_iter()
            .filter_map(|(id, style)| Some((id, *ids_by_list_style.get(style)?)))
            .collect();
        Some(settings)
    }
}

pub(super) struct Marker {
    /// `None` for a bullet.
    pub number: Option<String>,
    pub level: u8,
}

pub(super) struct Numbering {
    definitions: NumberingDefinitions,
    settings: NumberingSettings,
    /// Lists with the same definition share their counters.
    counters: HashMap<u32, [Option<i64>; LEVEL_COUNT]>,
    /// The list ids and levels that have had an item.
    started_levels: HashSet<(u32, u8)>,
}

impl Numbering {
    pub fn new(mut definitions: NumberingDefinitions, settings: NumberingSettings) -> Self {
        for list in definitions.instances.values_mut() {
            list.abstract_num_id =
                *settings.linked_ids.get(&list.abstract_num_id).unwrap_or(&list.abstract_num_id);
        }
        Self { definitions, settings, counters: HashMap::default(), started_levels: HashSet::default() }
    }

    /// Counts a paragraph and returns its marker. `effective` includes the properties of its style.
    pub fn count_paragraph(
        &mut self,
        direct: Option<&ParagraphProperties>,
        effective: &ParagraphProperties,
    ) -> Option<Marker> {
        let reference = effective.numbering_ref.as_ref()?;
        let (list_id, list) = (reference.num_id, self.definitions.instances.get(&reference.num_id)?);
        let definition_id = list.abstract_num_id;
        let inherited_style =
            direct.filter(|direct| direct.numbering_ref.is_none()).and_then(|direct| direct.style_id.clone());
        let style_level =
            inherited_style.and_then(|style| self.settings.levels_by_style.get(&(definition_id, style)));
        let index = *style_level.unwrap_or(&reference.ilvl);
        let level =
            self.definitions.resolve_level(list_id, index).filter(|_| usize::from(index) < LEVEL_COUNT)?;
        let get_start = |index| i64::from(self.definitions.resolve_start(list_id, index).unwrap_or(1));
        let counters = self.counters.entry(definition_id).or_default();
        let restarts =
            self.started_levels.insert((list_id, index)) && list.start_overrides.contains_key(&index);
        for (counter, other_index) in counters.iter_mut().zip(0..) {
            if other_index < index {
                counter.get_or_insert(get_start(other_index));
            } else if other_index == index {
                *counter = Some(counter.filter(|_| !restarts).map_or(get_start(index), |number| number + 1));
            } else if index
                < *self.settings.restart_limits.get(&(definition_id, other_index)).unwrap_or(&other_index)
            {
                *counter = None;
            }
        }
        if level.format == NumberFormat::Bullet {
            return Some(Marker { number: None, level: index });
        }
        let is_legal = self.settings.legal_levels.contains(&(definition_id, index));
        let mut text = level.level_text.clone();
        for (counter, other_index) in counters.iter().zip(0..) {
            let placeholder = format!("%{}", other_index + 1);
            if text.contains(&placeholder) {
                let style =
                    match self.definitions.resolve_level(list_id, other_index).map(|level| &level.format) {
                        Some(NumberFormat::None) => None,
                        Some(format) if !is_legal => Some(get_counter_style(format)),
                        _ => Some(CounterStyle::Decimal),
                    };
                let number = counter.unwrap_or(get_start(other_index));
                text = text.replace(&placeholder, &style.map_or_default(|style| style.format_number(number)));
            }
        }
        let number = text.trim();
        (!number.is_empty()).then(|| Marker { number: Some(number.to_owned()), level: index })
    }
}

fn get_counter_style(format: &NumberFormat) -> CounterStyle {
    match format {
        NumberFormat::LowerLetter => CounterStyle::LowerLetter,
        NumberFormat::UpperLetter => CounterStyle::UpperLetter,
        NumberFormat::LowerRoman => CounterStyle::LowerRoman,
        NumberFormat::UpperRoman => CounterStyle::UpperRoman,
        NumberFormat::Other(name) => CounterStyle::from_name(name),
        _ => CounterStyle::Decimal,
    }
}
