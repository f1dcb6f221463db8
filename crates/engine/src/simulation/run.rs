//! Carries a plan out one change at a time, in any order that its schedule allows.

use super::world::World;
use crate::plan::{Goal, Next, Step, Task};
use crate::planning::Plan;
use crate::run::schedule::Schedule;
use fastrand::Rng;
use upshift_cluster::Cluster;
use upshift_protocol::{HttpCall, Method, paths};

/// How far a step has come.
struct Cursor {
    step: usize,
    task: usize,
    /// The change or condition within the task.
    item: usize,
}

/// About how many moves a plan takes.
pub fn length(plan: &Plan) -> usize {
    let moves = |task: &Task| match task {
        Task::Change(changes) => changes.len(),
        Task::Until(conditions, _) => conditions.len(),
        _ => 1,
    };
    plan.steps.iter().flat_map(|step| &step.tasks).map(moves).sum()
}

/// Stops after `moves`. Says whether the plan was finished, or what it waits for in vain.
pub fn run(
    world: &mut World,
    plan: &Plan,
    cluster: &Cluster,
    mut moves: usize,
    random: &mut Rng,
) -> Result<bool, String> {
    let (mut schedule, mut cursors, mut settled) = (Schedule::new(plan, cluster), Vec::new(), 0);
    let names: Vec<_> = world.hosts.keys().cloned().collect();
    loop {
        cursors.extend(std::iter::from_fn(|| schedule.next()).map(|step| Cursor { step, task: 0, item: 0 }));
        if cursors.is_empty() || moves == 0 {
            return Ok(cursors.is_empty());
        }
        if random.u8(..8) == 0 {
            world.tick(random.choice(&names).unwrap());
        }
        random.shuffle(&mut cursors);
        match cursors.iter_mut().position(|cursor| advance(world, &plan.steps[cursor.step], cursor)) {
            Some(moved) if cursors[moved].task >= plan.steps[cursors[moved].step].tasks.len() => {
                schedule.done(cursors.swap_remove(moved).step);
            }
            Some(_) => {}
            None if settled < 3 => {
                world.settle();
                settled += 1;
                continue;
            }
            None => {
                return Err(cursors.iter().map(|cursor| stuck(&plan.steps[cursor.step], cursor)).collect());
            }
        }
        (moves, settled) = (moves - 1, 0);
        if !world.broken.is_empty() {
            return Err(world.broken.join("; "));
        }
    }
}

fn stuck(step: &Step, cursor: &Cursor) -> String {
    match &step.tasks[cursor.task] {
        Task::Until(_, wait) | Task::Call(_, wait) | Task::Reach(_, wait) => {
            format!("{} ({}) waits for ever for {}. ", step.host, step.title, wait.what)
        }
        _ => format!("{} ({}) cannot go on. ", step.host, step.title),
    }
}

fn advance(world: &mut World, step: &Step, cursor: &mut Cursor) -> bool {
    let Some(task) = step.tasks.get(cursor.task) else { return true };
    let (via, items) = match task {
        Task::Until(conditions, wait) => (&wait.via, conditions.len()),
        Task::Call(_, wait) | Task::Reach(_, wait) => (&wait.via, 1),
        Task::Change(changes) => (&None, changes.len()),
        _ => (&None, 1),
    };
    let from = via.as_ref().unwrap_or(&step.host);
    let host = world.hosts.get_mut(from).unwrap();
    let moved = match task {
        _ if items == 0 => true,
        Task::Change(changes) => {
            world.change(from, &changes[cursor.item]);
            if cursor.item + 1 == items {
                world.hosts.get_mut(from).unwrap().finish(changes);
            }
            true
        }
        Task::Program { path, binary } => {
            host.put(path, binary.sha256.clone(), 0o755, true);
            true
        }
        Task::Controllers(program) => {
            host.put(paths::CONTROLLERS, program.sha256.clone(), 0o755, true);
            true
        }
        Task::Image(image) if host.runs("containerd") => {
            host.facts.installed.images.insert(image.reference.clone(), image.digest.clone());
            true
        }
        Task::Until(conditions, _) => world.holds(from, &conditions[cursor.item]),
        Task::Call(calls, _) => calls.iter().all(|call| send(world, from, call)),
        Task::Reach(goal, _) => pursue(world, from, &**goal),
        Task::Image(_) | Task::Restore(..) | Task::Reboot => false,
    };
    cursor.item += usize::from(moved);
    if cursor.item >= items {
        (cursor.task, cursor.item) = (cursor.task + 1, 0);
    }
    moved
}

fn send(world: &mut World, from: &str, call: &HttpCall) -> bool {
    let reply = world.call(from, call);
    reply.is_success() || (call.method == Method::Delete && reply.status == 404)
}

fn pursue(world: &mut World, from: &str, goal: &dyn Goal) -> bool {
    match goal.next(&world.call(from, &goal.read())) {
        Next::Done => true,
        Next::Send(call) => send(world, from, &call),
        Next::SendAndRecheck(calls, _) => {
            calls.iter().for_each(|call| _ = send(world, from, call));
            false
        }
        Next::TurnTo(other) => pursue(world, from, &*other),
        Next::NotYet(_) => false,
    }
}
