fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    // A file that is added to the page has to be embedded too.
    println!("cargo::rerun-if-changed=web");
    tonic_prost_build::configure().build_transport(false).compile_fds(protox::compile(["ground.proto"], ["proto"])?)?;
    Ok(())
}
