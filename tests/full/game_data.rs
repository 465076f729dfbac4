//! Generates the minimal game data that the real game servers need to start a map, which is called `void`.

use std::fs;
use std::path::Path;
use std::process::Command;

fn words(numbers: &[i32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

fn floats(numbers: &[f32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

/// Builds a file in the layout that both maps and QuakeC programs use: the bytes of `start`, a table with
/// each part's offset and count, the bytes of `end`, and then the parts, each padded to four bytes.
fn container(start: &[u8], parts: &[(Vec<u8>, usize)], end: &[u8]) -> Vec<u8> {
    let (mut table, mut body) = (start.to_vec(), Vec::new());
    for (part, count) in parts {
        table.extend(words(&[
            (start.len() + 8 * parts.len() + end.len() + body.len()) as i32,
            *count as i32,
        ]));
        body.extend(part);
        body.resize(body.len().next_multiple_of(4), 0);
    }
    [table, end.into(), body].concat()
}

/// Returns a Quake III map that has a spawn point, and one plane that splits empty space into two leaves.
fn map() -> Vec<u8> {
    let bounds = [-256, -256, -256, 256, 256, 256];
    let mut lumps = vec![Vec::new(); 17];
    lumps[0] = b"{ \"classname\" \"worldspawn\" }\n{ \"classname\" \"info_player_deathmatch\" \"origin\" \"0 0 32\" }\n\0".into();
    lumps[1] = [b"noshader".as_slice(), &[0; 64]].concat();
    lumps[2] = floats(&[0.0, 0.0, 1.0, 0.0]).repeat(2);
    lumps[3] = [words(&[0, -1, -2]), words(&bounds)].concat();
    lumps[4] = [words(&[0; 2]), words(&bounds), words(&[0; 4])].concat().repeat(2);
    lumps[7] = [floats(&bounds.map(|bound| bound as f32)), words(&[0; 4])].concat();
    let lumps: Vec<_> = lumps.into_iter().map(|lump| (lump.clone(), lump.len())).collect();
    container(&[b"IBSP".as_slice(), &words(&[46])].concat(), &lumps, &[])
}

/// Returns a compiled QuakeC program in which every function that the engine calls returns at once.
fn program() -> Vec<u8> {
    const VERSION_AND_CRC: [i32; 2] = [6, 5927];
    const WORDS: usize = 128;
    let (mut names, mut functions) = (vec![0], vec![0; 36]);
    for name in ["main", "StartFrame", "worldspawn", "info_player_deathmatch"] {
        functions.extend(words(&[1, 0, 0, 0, names.len() as i32, 0, 0, 0, 0]));
        names.extend(name.bytes().chain([0]));
    }
    let statements = (vec![0; 16], 2);
    let definitions = (vec![0; 8], 1);
    let globals = (vec![0; 4 * WORDS], WORDS);
    let parts = [
        statements,
        definitions.clone(),
        definitions,
        (functions, 5),
        (names.clone(), names.len()),
        globals,
    ];
    container(&words(&VERSION_AND_CRC), &parts, &words(&[WORDS as i32]))
}

/// Writes two game folders under `root`: `tiny` for ioquake3, and `id1` for DarkPlaces. DarkPlaces runs the
/// console commands in `startup` when it starts.
pub(crate) fn write(root: &Path, startup: &str) {
    let modules =
        fs::read_dir("/usr/lib/ioquake3/baseq3").unwrap().map(|entry| entry.unwrap().path());
    let module =
        modules.into_iter().find(|path| path.to_string_lossy().contains("qagame")).unwrap();
    for (name, bytes) in [
        (Path::new("tiny").join(module.file_name().unwrap()), fs::read(&module).unwrap()),
        ("tiny/default.cfg".into(), b"\n".into()),
        ("tiny/maps/void.bsp".into(), map()),
        ("id1/maps/void.bsp".into(), map()),
        ("id1/progs.dat".into(), program()),
        ("id1/quake.rc".into(), format!("{startup}\nstuffcmds\n").into()),
    ] {
        fs::create_dir_all(root.join(&name).parent().unwrap()).unwrap();
        fs::write(root.join(name), bytes).unwrap();
    }
}

/// Returns the command that starts ioquake3 on 127.0.0.1:27960, with the data in `root`. `more` has further settings,
/// with commas between them.
pub(crate) fn ioquake3(root: &Path, more: &str) -> Command {
    let settings = format!(
        "fs_basepath {0},fs_homepath {0},com_basegame tiny,com_standalone 1,vm_game 0,sv_pure 0,bot_enable 0,\
         net_enabled 1,net_ip 127.0.0.1,net_port 27960,sv_hostname ^1Arena,\
         sv_master2 \"\",sv_master3 \"\",sv_master4 \"\",sv_master5 \"\",{more}",
        root.display()
    );
    let mut command = Command::new("/usr/lib/ioquake3/ioq3ded");
    command.args(
        settings.split(',').flat_map(|setting| ["+set"].into_iter().chain(setting.split(' '))),
    );
    command.args(["+map", "void"]).env("HOME", root);
    command
}
