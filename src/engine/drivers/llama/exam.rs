//! Examines a llama-server, with or without a keepwarm that looks after it.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::advice::Setup;
use super::api::Api;
use super::flags::Flags;
use super::model_file;
use super::probe::{NoFiles, Probe};
use super::trial::{self, Findings, Room};
use super::{Llama, Mode, Place};
use crate::engine::drivers::Driver;
use crate::engine::exam::{Exam, Examiner, Verdict};
use crate::engine::link::EngineError;
use crate::engine::models::ModelList;
use crate::plan::{EngineProfile, Reuse, USUAL_RAM_CACHE};
use crate::telemetry;
use crate::turn::Purpose;

/// One report for each model. `llamas` are what a running keepwarm knows of them.
pub async fn examine(examiner: &Examiner<'_>, mode: Mode, models: &ModelList, llamas: &[Arc<Llama>]) -> Vec<Exam> {
    let mut exams = Vec::new();
    for model in &models.0 {
        let (mut exam, id) = (Exam::of(examiner.name), model["id"].as_str().unwrap_or_default());
        exam.model = Some(id.into());
        let (engine, place) = match mode {
            Mode::Single => ("llama.cpp", Place::Alone),
            Mode::Router { .. } => ("llama.cpp router", Place::Routed(id.into())),
            Mode::Swap => ("llama-swap", Place::Swapped(id.into())),
        };
        exam.engine = Some(engine.into());
        match examine_model(examiner, llamas, place, model["meta"]["n_ctx_train"].as_u64(), &mut exam).await {
            Ok(()) => {}
            Err(error @ EngineError::Unverifiable) => {
                leave_untried(&mut exam, &format!("the engine {error}, so keepwarm does not steer it"));
            }
            Err(error) => exam = exam.failed(&error),
        }
        exams.push(exam);
    }
    exams
}

fn leave_untried(exam: &mut Exam, why: &str) {
    ["cache", "restores"].into_iter().for_each(|name| exam.find(name, Verdict::Untried, why));
}

/// `trained` is the context that the model was trained for.
async fn examine_model(
    examiner: &Examiner<'_>,
    llamas: &[Arc<Llama>],
    place: Place,
    trained: Option<u64>,
    exam: &mut Exam,
) -> Result<(), EngineError> {
    let Examiner { link, settings, force, .. } = examiner;
    // A router would unload another model to load this one.
    let is_alone = place == Place::Alone;
    let api = Api { link: link.clone(), place, may_wake: *force && is_alone };
    let props = match api.props().await {
        Err(EngineError::Status(..) | EngineError::Garbled) if api.place.is_swapped() => {
            leave_untried(exam, "this model's server is not llama-server");
            return Ok(());
        }
        props => props?,
    };
    let Some(props) = props.filter(|props| !props.is_sleeping || api.may_wake) else {
        leave_untried(
            exam,
            if is_alone { "the engine is asleep; --force wakes it" } else { "the model is not loaded" },
        );
        return Ok(());
    };
    let steered = llamas.iter().find(|llama| llama.place == api.place && llama.is_awake());
    let known = steered.map(|llama| llama.profile());
    let flags = Flags::of(&api, &settings.url).await?;
    let by_file = model_file::reuse_if_local(&props.model_path, &settings.url).await;
    // Where nothing is trimmed, a window that is kept whole behaves just as full attention does.
    let keeps_window = by_file == Some(Reuse::Window) && flags.as_ref().is_some_and(|flags| flags.has(&["--swa-full"]));
    let by_flags = flags.as_ref().map(|flags| flags.ram_bytes().unwrap_or(USUAL_RAM_CACHE));
    let mut setup = Setup {
        slots: props.total_slots,
        context: props.default_generation_settings.n_ctx,
        trained: trained.map(|tokens| tokens as usize),
        reuse: known.as_ref().map(|profile| profile.reuse).or(by_file),
        window: known.as_ref().and_then(|profile| profile.window),
        shared_pool: flags.as_ref().map(Flags::shares_pool).or(known.as_ref().map(|profile| profile.pool.is_some())),
        ram_bytes: by_flags
            .or(known.as_ref().map(|profile| profile.ram_bytes))
            .or(settings.ram_cache.map(|size| size.0)),
        shows_slots: true,
        caches: true,
        files: None,
        disk: examiner.disk,
        flags,
    };
    let mut probe = Probe::new(&api, setup.slots, setup.context);
    let can_save = probe.can_save().await?;

    // The planner first saves what is worth it, and looks at the slots before and after, so that its model stays true.
    let save = async |closing: bool| match steered.filter(|_| !(examiner.is_busy)()) {
        Some(llama) => llama.clone().save(link, closing, &CancellationToken::new()).await.map(drop),
        None => Ok(()),
    };
    save(true).await?;
    save(false).await?;
    let gate = match steered.filter(|_| !(examiner.is_busy)()) {
        Some(llama) => Some(llama.gate.lock().await),
        None => None,
    };
    let statuses = api.slots().await?;
    setup.shows_slots = statuses.is_some();
    let (has_ram_cache, may_put_aside) =
        (setup.ram_bytes > Some(0), can_save.is_ok() && by_file == Some(Reuse::Anywhere));
    let room = match Room::among(statuses.as_deref(), has_ram_cache, may_put_aside) {
        _ if (examiner.is_busy)() || steered.is_some() != gate.is_some() => Err("the engine is busy"),
        Err(_) if *force => Ok(Room::EnginesChoice),
        room => room,
    };
    match room {
        Ok(room) => {
            // Only a trial without files needs the RAM cache, which it reaches through slots of the engine's choice.
            probe.ground.has_ram_cache = has_ram_cache && can_save.is_err() && by_file.is_none();
            let slot_dir = settings.slot_dir.clone().map(|folder| folder.0);
            let findings = trial::run(&api, probe, room, by_file, slot_dir).await?;
            steered.inspect(|llama| {
                llama.with_source(|source| telemetry::tokens(source, Purpose::Warm, findings.read, 0))
            });
            (setup.reuse, setup.files) = (Some(findings.traits.reuse), Some(findings.files));
            setup.window = setup.window.or(findings.traits.window);
            setup.caches = findings.reused > 0;
            report(&findings, exam);
        }
        Err(why) => {
            let lack = if setup.reuse == Some(Reuse::Window) { NoFiles::Window } else { NoFiles::Unwritable };
            let probed = known.as_ref().map(|profile| profile.files.ok_or(lack));
            setup.files = can_save.err().map(Err).or(probed);
            recall(known.as_ref(), &setup, why, exam);
        }
    }
    drop(gate);
    save(false).await?;

    exam.build = Some(props.build_info).filter(|build| !build.is_empty());
    let has_window = keeps_window || setup.window.is_some();
    exam.kind = setup.reuse.map(|reuse| if has_window { Reuse::Window } else { reuse }.name().into());
    exam.window = setup.window.map(|window| window.tokens);
    (exam.context, exam.slots, exam.shared_pool) = (Some(setup.context), Some(setup.slots), setup.shared_pool);
    setup.advice().into_iter().for_each(|(change, why)| exam.advise(change, why));
    Ok(())
}

fn report(findings: &Findings, exam: &mut Exam) {
    let verdict = if findings.reused > 0 { Verdict::Works } else { Verdict::Broken };
    exam.find("cache", verdict, format!("a longer prompt reused {} of {} tokens", findings.reused, trial::TOKENS));
    match findings.files {
        Ok(_) => {
            exam.find("restores", Verdict::Works, "a slot was saved, wiped and restored, and nothing was read again")
        }
        Err(lack) => report_lack(lack, exam),
    }
}

/// With no room for an experiment, there is still what keepwarm found when it met this engine.
fn recall(known: Option<&EngineProfile>, setup: &Setup, why: &str, exam: &mut Exam) {
    let earlier = format!("shown when keepwarm met this engine; not repeated, as {why}");
    let untried = format!("{why}; run this again on an idle, freshly started engine, or risk it with --force");
    match known
        .is_some_and(|profile| profile.reuse == Reuse::Anywhere || profile.ram_bytes > 0 || profile.files.is_some())
    {
        true => exam.find("cache", Verdict::Works, &earlier),
        false => exam.find("cache", Verdict::Untried, untried),
    }
    match setup.files {
        Some(Ok(_)) => exam.find("restores", Verdict::Works, earlier),
        Some(Err(lack)) => report_lack(lack, exam),
        None => exam.find("restores", Verdict::Untried, "the engine has a --slot-save-path, but no slot to spare"),
    }
}

fn report_lack(lack: NoFiles, exam: &mut Exam) {
    let (verdict, detail) = match lack {
        NoFiles::NoFolder => (Verdict::Off, "the engine has no --slot-save-path"),
        NoFiles::Projector => (Verdict::Off, "this build cannot save a slot while a vision projector is loaded"),
        NoFiles::Unwritable => (Verdict::Broken, "the engine could not save a slot and restore it"),
        NoFiles::Window => (Verdict::Off, "this build's files of a sliding window need mending, and are out of reach"),
        NoFiles::Useless => (Verdict::Broken, "a restored slot was read again from its start"),
    };
    exam.find("restores", verdict, detail);
}
