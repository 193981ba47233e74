"""The GPU path: what can be shown without a GPU, and, marked `cuda`, what needs one."""

import os
import shutil

import numpy as np
import pytest
import torch
import torch._dynamo.testing
import toy_atari
from support import TINY_ATARI, interrupt, load, spy, tiny_run

import rainbow_atari

GAME = [([1, 0], 3), (0, 2), ([-1, 1], 2)] * 4 + ["over"]


class Log:
    """Stands in for the logbook, and keeps what `train` gives it without reading any value."""

    def __init__(self):
        self.recorded, self.summary = [], {"gradient_steps": 0}

    def start(self, rng, **parts):
        self.parts = parts
        return 0

    def losses(self, step, td_loss, **others):
        self.recorded.append(td_loss.detach().clone())

    def step(self, *round_, **charts):
        pass


@pytest.fixture
def train(atari, monkeypatch):
    """The script's own `train`, for five gradient steps on a device. Gives what it logged."""
    # Adam would magnify rounding errors, and its fused form does not run on the meta device.
    monkeypatch.setattr(
        torch.optim, "Adam", lambda weights, *_, **__: torch.optim.SGD(weights, 0.1)
    )
    monkeypatch.setattr(atari, "choose_storage", lambda args: args.device)

    def call(device, **settings):
        short = dict(total_timesteps=56, learning_starts=40, target_network_frequency=4, tau=0.5)
        short |= dict(device=device, double=True, n_step=3)
        short |= {} if hasattr(atari.Args, "noisy") else dict(end_e=1)
        args, log = atari.Args(**TINY_ATARI | short | settings), Log()
        atari.train(args, toy_atari.ToyEmulators([GAME], 2, 21, pixel=speckled), log)
        assert len(log.recorded) == 5
        return log

    return call


def speckled(count, position):
    return count * 97 % 256


def results(log):
    networks = [log.parts[name].state_dict() for name in ("q_network", "target_network")]
    return [x.cpu() for x in log.recorded], [[w.cpu() for w in n.values()] for n in networks]


def only_rainbow(script, **settings):
    return settings if script.__name__ == "rainbow_atari" else {}


def without_noise(script):
    """Each device, and compiled code, draws its own random numbers."""
    return only_rainbow(script, noisy=False)


def test_an_update_reads_no_value_and_mixes_no_devices(atari, train, monkeypatch):
    # Only acting, and giving the sum-tree its priorities, must wait for the device.
    monkeypatch.setattr(atari, "action_values", lambda _, obs: np.zeros((len(obs), 2)))
    monkeypatch.setattr(atari.ReplayBuffer, "update_priorities", lambda *_: None, raising=False)
    log = train("meta", max_grad_norm=10)
    assert all(p.grad.is_meta for p in log.parts["q_network"].parameters())
    with pytest.raises(RuntimeError, match="meta"):
        log.recorded[0].item()  # This is what would have happened to any such call in `train`.


def test_the_logbook_reads_no_more_values_for_more_updates(atari, monkeypatch):
    toy_atari.install(monkeypatch, atari, GAME)
    reads, counts = spy(monkeypatch, torch.Tensor, "item"), []
    for period in (8, 2):
        reads.clear()
        tiny_run(atari, total_timesteps=60, train_frequency=period)
        counts.append(len(reads))
    assert counts[0] == counts[1] > 0


def test_the_loss_compiles_into_one_graph_with_the_eager_result(atari, train, monkeypatch):
    torch.compiler.reset()
    eager, graphs = (
        results(train("cpu")),
        torch._dynamo.testing.CompileCounterWithBackend("aot_eager"),
    )
    whole = torch.compile(atari.batch_loss, fullgraph=True, backend=graphs)
    monkeypatch.setattr(atari, "batch_loss", whole)
    torch.testing.assert_close(results(train("cpu")), eager)
    assert graphs.frame_count == 1


@pytest.mark.skipif(not shutil.which("g++"), reason="compiling for a CPU needs a C++ compiler")
def test_a_compiled_run_learns_what_an_eager_one_does(atari, monkeypatch):
    torch.compiler.reset()
    toy_atari.install(monkeypatch, atari, GAME)
    calls = spy(monkeypatch, torch, "compile")
    settings = dict(total_timesteps=60, end_e=1, subtract_background=True, **without_noise(atari))
    runs = [tiny_run(atari, **settings, compile=compile) for compile in (False, True)]
    assert len(calls) == 2  # The actor and the loss.
    torch.testing.assert_close(*(load(run, "model.pt") for run in runs), atol=1e-4, rtol=0)


@pytest.mark.skipif(os.name == "nt", reason="only Unix tells the size of its memory")
@pytest.mark.parametrize(("free", "storage"), [(80e9, "cuda"), (8e9, "cpu")])
def test_the_buffer_goes_on_the_gpu_only_if_it_fits(atari, monkeypatch, free, storage):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free, 80e9))
    monkeypatch.setattr(
        os, "sysconf", lambda name: 126_000
    )  # As many pages as bytes in one: 16 GB.
    assert atari.choose_storage(atari.Args(device="cuda")) == storage
    with pytest.raises(atari.RunError, match="GB buffer"):
        atari.choose_storage(atari.Args(device="cuda", buffer_size=10**8))


@pytest.mark.cuda
@pytest.mark.parametrize("compile", [False, True])
def test_updates_on_a_gpu_agree_with_the_cpus(atari, train, compile):
    torch.compiler.reset()
    on_gpu = results(train("cuda", compile=compile, **without_noise(atari)))
    on_cpu = results(train("cpu", **without_noise(atari)))
    torch.testing.assert_close(on_gpu, on_cpu, atol=1e-3, rtol=1e-2)


@pytest.mark.cuda
def test_an_update_never_waits_for_the_gpu(atari, train, monkeypatch):
    def switch_after(owner, name, mode):
        original = getattr(owner, name)

        def call(*arguments):
            original(*arguments)
            torch.cuda.set_sync_debug_mode(mode)

        monkeypatch.setattr(owner, name, call)

    train("cuda")  # The first updates set up the libraries, which may wait.
    switch_after(torch.compiler, "cudagraph_mark_step_begin", "error")
    switch_after(atari, "update_target", "default")
    try:
        log = train("cuda", **only_rainbow(atari, prioritized=False))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert log.recorded[-1].isfinite()


@pytest.mark.cuda
@pytest.mark.parametrize(("before", "after"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_moves_between_devices(atari, cli, monkeypatch, before, after):
    toy_atari.install(monkeypatch, atari, GAME)
    interrupt(atari, cli, monkeypatch, 120, device=before, checkpoint_frequency=100)
    assert cli(atari, "--resume", "my run", "--device", after)[0] == 0
    assert load("my run", "summary.json")["gradient_steps"] == 21 + 21
    assert all(w.is_cpu and w.isfinite().all() for w in load("my run", "model.pt").values())


def test_a_slice_is_closed_up_before_it_is_pinned(atari, monkeypatch):
    pinned = []
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self: pinned.append(self) or self)
    monkeypatch.setattr(torch.Tensor, "to", lambda self, *_, **__: self)
    newest = np.arange(32, dtype=np.uint8).reshape(2, 4, 2, 2)[:, -1]
    assert atari.upload(newest, torch.device("cuda")).tolist() == newest.tolist()
    assert pinned[0].is_contiguous()


@pytest.mark.parametrize(("device", "threads"), [("cuda", [1]), ("cpu", [])])
def test_on_a_gpu_the_cores_are_left_to_the_emulators(atari, monkeypatch, device, threads):
    asked = []
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(torch, "set_num_threads", asked.append)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setattr(torch, "set_float32_matmul_precision", lambda _: None)
    atari.speed_up(torch.nn.Linear(1, 1), atari.Args(device=device))
    assert asked == threads


def test_each_call_of_compiled_code_is_marked(atari, train, monkeypatch):
    calls = []
    monkeypatch.setattr(torch.compiler, "cudagraph_mark_step_begin", lambda: calls.append("mark"))

    def noting(function, args):
        def call(*inputs):
            calls.append("call")
            return function(*inputs)

        call.device = torch.device("cpu")
        return call

    monkeypatch.setattr(atari, "compiled", noting)
    train("cpu")
    assert calls == ["mark", "call"] * (28 + 5)  # The rounds of acting, and the gradient steps.


@pytest.mark.parametrize(("device", "channels_last"), [("mps", False), ("cpu", True)])
def test_weights_stay_contiguous_on_mps(atari, device, channels_last):
    layer = torch.nn.Conv2d(4, 8, 3)
    atari.speed_up(layer, atari.Args(device=device))
    assert layer.weight.is_contiguous() != channels_last


def test_a_resumed_run_does_not_repeat_a_gpus_first_noise(atari, cli, monkeypatch):
    toy_atari.install(monkeypatch, atari, GAME)
    interrupt(atari, cli, monkeypatch, 120, checkpoint_frequency=100)
    seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    assert cli(atari, "--resume", "my run")[0] == 0
    assert seeds[-1] == 100


def after_adam(atari, device, compile):
    """What the actor says before and after each of five real steps of fused Adam."""
    torch.manual_seed(0)
    args = atari.Args(**TINY_ATARI | dict(device=device, compile=compile) | without_noise(atari))
    network = atari.QNetwork(2, args).to(device)
    atari.speed_up(network, args)
    optimizer = torch.optim.Adam(network.parameters(), 0.01, eps=0.01, fused=True)
    actor, shape = atari.compiled(network, args), (2, 4, args.frame_size, args.frame_size)
    obs = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    said = [atari.action_values(actor, obs)]
    for step in range(1, 6):
        loss = (network(torch.as_tensor(obs, device=device)) - 1).square().mean()
        atari.gradient_step(optimizer, loss, args, step)
        said.append(atari.action_values(actor, obs))
    return np.array(said)


@pytest.mark.cuda
@pytest.mark.parametrize("compile", [False, True])
def test_the_actor_on_a_gpu_follows_fused_adams_steps(atari, compile):
    torch.compiler.reset()
    on_gpu, on_cpu = after_adam(atari, "cuda", compile), after_adam(atari, "cpu", False)
    assert (np.diff(on_cpu, axis=0) > 0.01).all()  # So stale weights would show.
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.004, rtol=0.01)


@pytest.mark.cuda
def test_compiled_noisy_layers_draw_fresh_noise_on_each_replay():
    torch.compiler.reset()
    args = rainbow_atari.Args(**TINY_ATARI | dict(device="cuda", compile=True))
    actor = rainbow_atari.compiled(rainbow_atari.QNetwork(2, args).cuda(), args)
    obs = np.full((2, 4, args.frame_size, args.frame_size), 200, dtype=np.uint8)
    assert len({rainbow_atari.action_values(actor, obs).tobytes() for _ in range(6)}) == 6
