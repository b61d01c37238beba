"""`gpuwheel install` chooses the right wheel for each machine of the table, and says why."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuwheel import UsageError
from gpuwheel.installing import gpu_tools
from support.machines import MACHINES, PACKAGES

BY_NAME = {machine.name: machine for machine in MACHINES}


def chosen(planned):
    return f"{offer.release} {offer.first.label}" if (offer := planned.choice.offer) else "-"


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
def test_each_machine_gets_its_wheel_of_each_package(plan_on, machine):
    plans = [plan_on(machine, package) for package in PACKAGES]
    assert " | ".join(map(chosen, plans)) == machine.expected
    assert [bool(planned.commands) for planned in plans] == [
        word != "-" for word in machine.expected.split(" | ")
    ]


@pytest.mark.parametrize(
    ("machine", "package", "words"),
    [
        ("RTX 3060", "llama", "The build for CUDA 13.0 needs NVIDIA's driver 580 or later."),
        ("GTX 1080 Ti", "llama", "The build for CUDA 12.9 has no code for Pascal (GTX 10)."),
        ("an RX 6700 XT", "llama", "The build for ROCm 6.4 has no code for RDNA 2 (RX 6700)."),
        ("an RX 7900 with no ROCm", "llama", "The build for ROCm 7.2 needs ROCm 7 on the system."),
        ("a V100", "llama", "The newer release 1.1 has no wheel for your GPU."),
        ("a Mac with an M3", "llama", "The newer release 1.1 has no such wheel for macOS arm64."),
        ("a T4", "speech", "In 1.0, the build for CUDA 12.9 has failed its tests."),
        (
            "RTX 3080, on Python 3.11",
            "kernels",
            "In 3.1, the build for CUDA 13.0 needs Python 3.12.",
        ),
        ("RTX 3070, with no AVX2", "kernels", "needs a processor with AVX2."),
        ("RTX 3050, with torch 2.6", "ops", "needs torch 2.11 and a torch for CUDA 13."),
        ("an A100 on CentOS 7", "llama", "The build for CPU needs glibc 2.28 or later."),
        ("an Intel Mac", "llama", "There is no wheel of llama for macOS x86_64."),
        ("a server with no GPU", "kernels", "The build for CUDA 13.0 needs a GPU."),
        ("a broken driver", "llama", "couldn't communicate with the NVIDIA driver."),
        ("a GPU with no driver", "llama", "a GPU of NVIDIA's, but no driver offers it"),
        ("an RX 7900 that its user may not open", "llama", 'not member of "render" group'),
    ],
)
def test_the_reason_is_given(plan_on, machine, package, words):
    planned = plan_on(BY_NAME[machine], package)
    assert words in " ".join([*planned.choice.reasons, *planned.notes])


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("llama", {"gpu": " geforce rtx-4090 "}, "1.1 cu129"),
        ("LLAMA", {"gpu": "RTX 4090", "driver": "580.95.05"}, "1.1 cu130"),
        ("llama", {"gpu": "RTX 5090", "driver": "R535"}, "1.1 vulkan"),
        ("llama", {"gpu": "gfx1100"}, "1.1 vulkan"),
        ("llama", {"gpu": "gfx1100", "backend": "ROCm 7"}, "1.1 rocm7.2"),
        ("llama", {"gpu": "MI300X"}, "1.1 rocm7.2"),
        ("llama", {"gpu": "None"}, "1.1 cpu"),
        ("llama", {"gpu": "DGX Spark"}, "-"),
        ("llama", {"gpu": "Apple M2"}, "-"),
        ("llama", {"driver": "580"}, "1.1 cu130"),
        ("llama", {"backend": "vulkan"}, "1.1 vulkan"),
        ("llama == 1.0", {}, "1.0 cu124"),
        ("llama==2.0rc1", {"driver": "580"}, "2.0rc1 cu130"),
        ("speech_cuda12", {}, "0.9 cu129"),
    ],
)
def test_options_take_the_place_of_what_was_found(plan_on, name, options, expected):
    assert chosen(plan_on(BY_NAME["RTX 3060"], name, **options)) == expected


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("lama", {}, "has no package 'lama'"),
        ("llama==7", {}, "The index has no llama==7"),
        ("llama; rm -rf x", {}, "is no package's name"),
        ("llama", {"gpu": "Voodoo 3"}, "is not known by that name"),
        ("llama", {"driver": "12.4"}, "is no version of NVIDIA's driver"),
        ("llama", {"backend": "cuda11"}, "has no wheel for cuda11"),
        ("llama", {"installer": "conda"}, "no installer 'conda'"),
    ],
)
def test_bad_input_is_named(plan_on, name, options, message):
    with pytest.raises(UsageError, match=message):
        plan_on(BY_NAME["RTX 3060"], name, **options)


_PIECES = ["Agent 1", "GPU0:", "Name:", "gfx1100", "Device Type: GPU", "deviceName = ", ", ", "\n"]
_PIECES += ["apiVersion = ", "1.3", "580.1", "[N/A]", "\r\n", "RTX 4090", "\x1b[31m", "Apple"]


@given(st.lists(st.sampled_from(_PIECES) | st.text(max_size=3), max_size=40).map("".join))
def test_whatever_a_tool_prints_gives_only_gpus_that_can_be_chosen_for(text):
    for read in (gpu_tools.nvidia_gpus, gpu_tools.amd_gpus, gpu_tools.vulkan_gpus):
        for gpu in read(text):
            assert gpu.architecture.startswith(("sm_", "gfx", "spir64", "other", "apple"))
