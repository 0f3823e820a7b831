//! Waits for the end of its input, under a mangled name.

mod cart {
    pub fn wait() -> usize {
        std::io::stdin().lines().count()
    }
}

fn main() {
    println!("ready");
    println!("{} 0", cart::wait());
}
