//! Each example goes through `oclave submit`, and is compared with a plain computation on the host.

use std::{fs, path::PathBuf};

use bytemuck::Pod;
use itertools::{Itertools, iproduct};
use oclave_protocol::api::Job;

use crate::harness::{Cluster, Jobs, Run};

pub fn example(name: &str) -> PathBuf {
    std::path::absolute("examples").unwrap().join(name)
}

fn submit(cluster: &Cluster, file: &str, settings: &[&str]) -> Job {
    let mut command = cluster.oclave(&["submit", "--out", "out"]);
    let id = command.arg(example(file)).args(settings.iter().flat_map(|setting| ["--set", setting])).succeeds();
    cluster.succeeded(id.parse().unwrap())
}

/// The elements of `out/NAME.npy`, whose header must hold this type and shape.
fn written<T: Pod>(cluster: &Cluster, name: &str, descriptor: &str, shape: &[usize]) -> Vec<T> {
    let file = cluster.home.read(&format!("out/{name}.npy"));
    let (header, data) = file[10..].split_at(u16::from_le_bytes([file[8], file[9]]).into());
    let header = str::from_utf8(header).unwrap().replace([' ', '\''], "").replace(",)", ")");
    let expected = [format!("descr:{descriptor}"), format!("shape:({})", shape.iter().join(","))];
    assert!(file.starts_with(b"\x93NUMPY\x01") && expected.iter().all(|it| header.contains(it)), "{header}");
    assert_eq!(data.len(), shape.iter().product::<usize>() * size_of::<T>());
    bytemuck::pod_collect_to_vec(data)
}

fn table(file: &str, header_lines: usize) -> Vec<Vec<f64>> {
    let text = fs::read_to_string(example(file)).unwrap();
    text.lines().skip(header_lines).map(|line| line.split(',').map(|cell| cell.parse().unwrap()).collect()).collect()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f64], tolerance: f64) {
    for (index, (&found, expected)) in found.iter().zip_eq(expected).enumerate() {
        assert!((f64::from(found) - expected).abs() <= tolerance, "element {index} is {found}, not {expected}");
    }
}

#[test]
fn mandelbrot() {
    let (cluster, width, height) = (Cluster::new(), 210, 130);
    submit(&cluster, "mandelbrot/job.toml", &["width=210", "height=130"]);
    let picture: Vec<u8> = written(&cluster, "picture", "|u1", &[height, width, 3]);

    let shade = |(re, im): (f64, f64)| {
        let orbit = std::iter::successors(Some((re, im)), |(x, y)| Some((x * x - y * y + re, 2.0 * x * y + im)));
        let escape = orbit.take(300).map(|(x, y)| x * x + y * y).find_position(|&square| square > 65536.0);
        escape.map_or([0.0; 3], |(index, square)| {
            let steps = (index as f64 + 5.0 - square.log2().log2()).max(1.0);
            [7.2, 6.6, 5.9].map(|phase| (1.0 + (2.3 * steps.ln() - phase).cos()) / (2.0 + 240.0 / steps.powi(2)))
        })
    };
    let pixel = 3.6 / width as f64;
    let wrong = iproduct!(0..height, 0..width).zip_eq(picture.chunks(3)).filter(|&((row, column), found)| {
        let (x, y) = (column as f64 - width as f64 / 2.0, height as f64 / 2.0 - row as f64);
        let samples = iproduct!([0.25, 0.75], [0.25, 0.75]).map(|(dx, dy)| (pixel * (x + dx) - 0.65, pixel * (y - dy)));
        let shades = samples.map(shade).collect_vec();
        let expected = |channel: usize| 255.0 * (shades.iter().map(|it| it[channel]).sum::<f64>() / 4.0).sqrt();
        (0..3).any(|channel| (f64::from(found[channel]) - expected(channel)).abs() > 1.5)
    });
    // At the very edge of the set, single and double precision part ways.
    let wrong = wrong.count();
    assert!(wrong < width * height / 100, "{wrong} pixels differ");
}

#[test]
fn matmul() {
    let (cluster, m, k, n) = (Cluster::new(), 70, 45, 33);
    submit(&cluster, "matmul/job.toml", &["m=70", "k=45", "n=33"]);
    let a = |row: usize, column: usize| ((row * k + column) % 17) as f64 - 8.0;
    let b = |row: usize, column: usize| ((row * n + column) % 13) as f64 - 6.0;
    let expected = iproduct!(0..m, 0..n).map(|(row, column)| (0..k).map(|i| a(row, i) * b(i, column)).sum());
    assert_close(&written(&cluster, "c", "<f4", &[m, n]), &expected.collect_vec(), 0.0);
}

#[test]
fn heat() {
    let mut plate = table("heat/plate.csv", 0);
    let (height, width) = (plate.len(), plate[0].len());
    let mut frames = Vec::new();
    for round in 0..500 {
        let relaxed = |y: usize, x: usize| {
            let neighbours = [(y, x - 1), (y, (x + 1).min(width - 1)), (y.max(1) - 1, x), ((y + 1).min(height - 1), x)];
            0.2 * (plate[y][x] + neighbours.iter().map(|&(y, x)| plate[y][x]).sum::<f64>())
        };
        let edge = f64::from(20 + round).min(100.0);
        plate = (0..height).map(|y| (0..width).map(|x| if x == 0 { edge } else { relaxed(y, x) }).collect()).collect();
        if round % 50 == 49 {
            frames.push(plate.concat());
        }
    }

    let cluster = Cluster::new();
    let job = submit(&cluster, "heat/job.toml", &[]);
    assert_eq!(job.rounds["steps[0]"], 500);
    assert_close(&written(&cluster, "u", "<f4", &[height, width]), &plate.concat(), 0.01);
    submit(&cluster, "heat/frames.toml", &[]);
    assert_close(&written(&cluster, "u", "<f4", &[10, height, width]), &frames.concat(), 0.01);
}

#[test]
fn kmeans() {
    let points = table("kmeans/points.csv", 1);
    let (mut centres, mut labels, mut rounds) = (points[..5].to_vec(), Vec::new(), 0);
    loop {
        rounds += 1;
        let nearest = |point: &Vec<f64>| {
            let distances = centres.iter().map(|centre| (point[0] - centre[0]).hypot(point[1] - centre[1]));
            distances.position_min_by(f64::total_cmp).unwrap() as i32
        };
        let assigned = points.iter().map(nearest).collect_vec();
        if assigned == labels {
            break;
        }
        labels = assigned;
        for (label, members) in labels.iter().zip(&points).into_group_map() {
            let mean = |axis: usize| members.iter().map(|point| point[axis]).sum::<f64>() / members.len() as f64;
            centres[*label as usize] = vec![mean(0), mean(1)];
        }
    }

    let cluster = Cluster::new();
    let job = submit(&cluster, "kmeans/job.toml", &[]);
    assert!(rounds > 2, "the data should make the loop work");
    assert_eq!(job.rounds["steps[2]"], rounds);
    assert_eq!(written::<i32>(&cluster, "labels", "<i4", &[points.len()]), labels);
    assert_close(&written(&cluster, "centres", "<f4", &[5, 2]), &centres.concat(), 1e-4);
}

#[test]
fn bitonic() {
    let cluster = Cluster::new();
    let job = submit(&cluster, "bitonic/job.toml", &["seed=7"]);
    let mixed = (7..(1u32 << 16) + 7).map(|i| i.wrapping_mul(2_654_435_761));
    let sorted = mixed.map(|mixed| (mixed ^ (mixed >> 15)).wrapping_mul(2_654_435_761)).sorted().collect_vec();
    assert!(written::<u32>(&cluster, "keys", "<u4", &[1 << 16]) == sorted);
    assert_eq!(job.rounds["steps[1].steps[0]"], 16 * 17 / 2);
}
