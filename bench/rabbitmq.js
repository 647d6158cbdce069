export async function prepareQueue() {}
export async function stopRabbitMq() {}
