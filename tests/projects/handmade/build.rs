fn main() {
    let mut nvcc = cc::Build::new();
    nvcc.cuda(true).cudart("shared");
    nvcc.file("kernel.cu").compile("kernel");
}
