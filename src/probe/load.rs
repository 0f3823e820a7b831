//! Loads and attaches the wanted families, again and again without each that the kernel refuses.

use std::mem::MaybeUninit;
use std::ptr;

use anyhow::Result;
use libbpf_rs::skel::{OpenSkel, Skel, SkelBuilder};
use libbpf_rs::{MapCore, MapFlags, OpenObject, ProgramType};

use super::attach::Links;
use super::family::{FAMILIES, Family, Hook, counter};
use super::gaps::{self, Gap};
use super::plan::Plan;
use super::sys::{OffwakeSkel, OffwakeSkelBuilder};
use super::{configure, configure_operations, refusal};
use crate::capture::symbol::is_listed;

/// Tells the family's typed programs their places. If BTF lacks one, they would fail the load.
fn aim(object: &mut OpenObject, family: &Family, plan: &Plan) -> bool {
    family.probes.iter().all(|(name, hook)| {
        let mut programs = object
            .progs_mut()
            .filter(|program| program.prog_type() == ProgramType::Tracing);
        let Some(mut program) =
            programs.find(|program| is_listed(&program.name().to_string_lossy(), &[name]))
        else {
            return true;
        };
        let place = match *hook {
            Hook::Tracepoint(name, arguments)
                if plan.host.types.has_other_arguments(name, arguments) =>
            {
                return false;
            }
            Hook::Tracepoint(name, _) => name,
            _ => return true,
        };
        program.set_attach_target(0, Some(place.into())).is_ok()
    })
}

/// The families in use, and what has become of them.
#[derive(Default)]
pub struct Families {
    chosen: Vec<&'static Family>,
    refused: Vec<(&'static Family, Gap)>,
    links: Links,
    attached: Vec<&'static str>,
    unattached: Vec<(&'static Family, Gap)>,
}

impl Families {
    fn candidates(&self, plan: &Plan) -> impl Iterator<Item = &'static Family> {
        let is_refused = |family: &Family| {
            self.refused
                .iter()
                .any(|refused| ptr::eq(refused.0, family))
        };
        FAMILIES
            .iter()
            .filter(move |family| !is_refused(family) && (family.is_wanted)(plan))
    }

    fn try_loading(&mut self, plan: &Plan) -> libbpf_rs::Result<OffwakeSkel<'static>> {
        // The room for one pointer. What it points to goes with the skeleton.
        let storage = Box::leak(Box::new(MaybeUninit::uninit()));
        let options = refusal::prepare_to_load(&plan.host.types);
        let mut skel = OffwakeSkelBuilder::default().open_opts(options, storage)?;
        configure::configure(&mut skel, plan)?;
        let mut chosen: Vec<&Family> = Vec::new();
        for family in self.candidates(plan) {
            let is_spare = chosen.iter().any(|other| other.subject == family.subject);
            if !is_spare && aim(skel.open_object_mut(), family, plan) {
                chosen.push(family);
            }
        }
        for mut program in skel.open_object_mut().progs_mut() {
            let name = program.name().to_string_lossy();
            let is_idle = counter(&name).is_some_and(|index| index >= plan.request.counted.len());
            program.set_autoload(!is_idle && chosen.iter().any(|family| family.has(&name)));
        }
        self.chosen = chosen;
        let skel = skel.load()?;
        for place in 0..plan.task_capacity {
            (skel.maps.free_places).update(&[], &place.to_ne_bytes(), MapFlags::ANY)?;
        }
        if plan.request.query().is_some() {
            configure_operations::after_loading(&skel)?;
        }
        Ok(skel)
    }

    pub fn load(plan: &Plan) -> Result<(Self, OffwakeSkel<'static>)> {
        let mut families = Self::default();
        loop {
            let refused = match families.try_loading(plan) {
                Err(error) => refusal::explain(&error, &families.chosen)?,
                Ok(mut skel) => {
                    families.attach(&mut skel, plan)?;
                    let has_spare = |family: &Family| {
                        let mut later = families
                            .candidates(plan)
                            .skip_while(|other| !ptr::eq(*other, family));
                        later
                            .nth(1)
                            .is_some_and(|next| next.subject == family.subject)
                    };
                    match families
                        .unattached
                        .iter()
                        .find(|failed| has_spare(failed.0))
                    {
                        Some(failed) => failed.clone(),
                        None => return Ok((families, skel)),
                    }
                }
            };
            families.refused.push(refused);
            families.links = Links::default();
        }
    }

    /// Attaches whatever has become possible.
    pub fn attach(&mut self, skel: &mut OffwakeSkel, plan: &Plan) -> Result<()> {
        (self.attached, self.unattached) = Default::default();
        for &family in &self.chosen {
            if family
                .after
                .is_none_or(|function| plan.host.symbols.has(function))
            {
                match self.links.family(skel.object_mut(), family, plan)? {
                    Some(gap) => self.unattached.push((family, gap)),
                    None => self.attached.push(family.subject),
                }
            }
        }
        Ok(())
    }

    pub fn is_attached(&self, subject: &str) -> bool {
        self.attached.contains(&subject)
    }

    /// One for each subject. Of a family and its substitute, the later says what is left.
    pub fn gaps(&self, plan: &Plan) -> Vec<Gap> {
        let failures = self.unattached.iter().chain(self.refused.iter().rev());
        let gaps = failures.map(|failure| failure.1.clone());
        let mut subjects = ahash::AHashSet::new();
        gaps.chain(gaps::of_kernel(plan))
            .filter(|gap| subjects.insert(gap.subject))
            .collect()
    }
}
