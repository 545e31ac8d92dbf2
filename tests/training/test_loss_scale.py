from kglink import World
from kglink.training.optimizer import Optimizer


def test_a_resume_in_fp16_keeps_a_scale_or_begins_with_one(runs, tmp_path):
    trainer = runs.trainer(tmp_path)
    trainer.model.build()
    trainer.model.place(World())
    in_fp16 = trainer.args.model_copy(update={"precision": "fp16"})
    scaled, resumed = Optimizer(trainer.model, in_fp16), Optimizer(trainer.model, in_fp16)

    Optimizer(trainer.model, trainer.args).save(tmp_path)
    resumed.load(tmp_path)
    assert resumed.loss_scale == scaled.loss_scale > 1

    scaled.loss_scale = 64.0
    scaled.save(tmp_path)
    resumed.load(tmp_path)
    assert resumed.loss_scale == 64
