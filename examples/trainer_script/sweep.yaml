name: trainer-parity
command: python train.py --seed {seed} --output_dir {dir}
fixed: {eval_strategy: epoch, logging_steps: 8, report_to: tensorboard}
space: {learning_rate: [1e-5, 1e-2]}
objective: {eval/accuracy: max}
